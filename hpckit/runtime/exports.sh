# hpckit's own variables are in lower case, and would replace the user's exported ones of the same names, such as `batch`.
# The first of its scripts on the way to a job notes those here, and the supervisor gives them back.
# A proxy is left to the site, which may set another one on its compute nodes.
[[ -n ${HPCKIT_EXPORTS-} ]] || HPCKIT_EXPORTS=$(
  for _name in $(compgen -e); do
    [[ $_name != [[:lower:]]* || $_name == *_proxy ]] || printf 'unset %s; export %s=%q\n' "$_name" "$_name" "${!_name}"
  done
)
export HPCKIT_EXPORTS

