# read_tails RUN SIZE PATH...: of those files in the run's folder that exist, wc's lines, a NUL, and then each one's end.
read_tails() {
  check_arguments "$# >= 3"
  local path found=()
  cd -- "$workdir/runs/$1" 2>/dev/null || return 0
  for path in "${@:3}"; do [[ ! -f $path ]] || found+=("$path"); done
  ((${#found[@]} == 0)) || { LC_ALL=C wc -c -- "${found[@]}" && printf '\0' && tail -q -c "$2" -- "${found[@]}"; }
}
