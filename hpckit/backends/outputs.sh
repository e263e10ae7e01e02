# shellcheck shell=bash disable=SC2034
# For transfer/remote.sh, which defines `picked` and `list_picked`.

# list_outputs RUN FOLDER...: the run's absolute path, the size of code.listing and that file, then the records
# of these folders.
list_outputs() {
  local run=$1 folder
  shift
  [[ $run == /* ]] || run=$PWD/$run
  if [[ ! -f $run/code.listing ]]; then
    echo "its folder is gone: $run" >&2
    return 1
  fi
  printf '%s\0%d\0' "$run" "$(($(wc -c <"$run/code.listing")))"
  cat -- "$run/code.listing" || return
  for folder; do
    if [[ -d $run/$folder ]]; then picked+=("$run/$folder"); fi
  done
  list_picked
}
