# JupyterLab in the job's environment.

has_lab() { python3 -c 'import importlib.util as u; exit(not u.find_spec("jupyterlab"))'; }

install_lab() {
  if python3 -m pip --version; then
    python3 -m pip install jupyterlab
  elif type -P uv; then
    uv pip install --python "$(type -P python3)" jupyterlab
  else
    python3 -m ensurepip && python3 -m pip install jupyterlab
  fi >&2
}

# serve_lab PROGRAM
serve_lab() {
  check_arguments "$# == 1"
  has_lab || { echo "JupyterLab is not installed for $(type -P python3 || echo python3)" && exit 1; }
  open_service
  # The inherited one may be a login's, which doesn't exist on this node.
  export JUPYTER_RUNTIME_DIR=$service/runtime XDG_RUNTIME_DIR=$service
  # As a file, so that a random.py among the notebooks isn't imported.
  printf %s "$1" >"$service/lab.py"
  python3 "$service/lab.py" "$service/ready"
}
