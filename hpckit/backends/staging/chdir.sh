# Looks at the existing folder that a run's jobs are to start in.

# check_chdir WRITTEN PATH: PATH is empty if WRITTEN has a variable that isn't set.
check_chdir() {
  check_arguments "$# == 2"
  local real own
  [[ -n $2 ]] || refuse 2 "chdir: $1 has a variable that isn't set on the login node; write the path itself"
  [[ $2 == /* && $2 != *$'\n'* ]] || refuse 2 "chdir: $1 comes to $2, which is not an absolute path"
  [[ -d $2 ]] || refuse 2 "chdir: there is no folder $2 on the cluster; make it, or copy the project there with \`hpckit sync\`"
  real=$(cd -- "$2" 2>/dev/null && pwd -P) || refuse 2 "chdir: you have no permission to enter $2"
  [[ -z ${is_visit-} ]] || return 0 # A shell in an ended run's folder, which `clean` spares meanwhile.
  own=$(cd -- "$workdir" 2>/dev/null && pwd -P) || return 0
  [[ ! $real/ =~ ^"$own"/(runs|code|inputs|envs|trash)/ ]] ||
    refuse 2 "chdir: $2 is one of hpckit's own folders, which \`hpckit clean\` deletes; move the files elsewhere first"
}
