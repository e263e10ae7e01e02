# list_files DIR: a record for DIR and everything in it, with paths that start with a dot.
list_files() {
  (cd -- "$1" && list_paths .)
}

# list_paths PATH... [FIND OPTION]...: each record is "KIND MODE SIZE MTIME PATH", NUL, a link's target, NUL.
list_paths() {
  if [[ $OSTYPE != darwin* ]]; then
    find "$@" -ignore_readdir_race -printf '%y %m %s %T@ %p\0%l\0'
    return
  fi
  # BSD's find has no -printf, and its stat can't print a NUL. The stat on the PATH may be GNU's.
  # -p keeps out the login's exported functions and BASH_ENV, which may print.
  # shellcheck disable=SC2016
  find "$@" -exec bash -p -c '
    /usr/bin/stat -f "%Lp %z %Fm" -- "$@" | for path; do
      read -r facts
      kind="?" target=
      if [ -L "$path" ]; then kind=l target=$(readlink "$path")
      elif [ -d "$path" ]; then kind=d
      elif [ -f "$path" ]; then kind=f
      fi
      printf "%s %s %s\0%s\0" "$kind" "$facts" "$path" "$target"
    done' bash {} +
}
