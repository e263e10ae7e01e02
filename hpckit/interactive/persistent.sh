# make_persistent FOLDER: on the login node, makes a folder that outlives the job.
make_persistent() {
  check_arguments "$# == 1"
  local name real home
  (umask 077 && mkdir -p "$workdir") && home=$(cd -P "$workdir" && pwd) || exit
  real=$(realpath -m -- "$1" 2>/dev/null) || real=$1
  for name in runs code inputs envs secrets; do
    [[ $real/ != "$home/$name"/* ]] || refuse 2 "$1 is one of the folders that hpckit clean empties"
  done
  (umask 077 && mkdir -p -- "$1") || exit
  [[ -w $1 ]] || refuse 2 "you can't write to $1"
}
