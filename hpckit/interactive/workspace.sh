# shellcheck shell=bash disable=SC2154
# A folder that outlives the job.

# make_lasting FOLDER
make_lasting() {
  local name real home
  (umask 077 && mkdir -p "$workdir") && home=$(cd -P "$workdir" && pwd) || exit
  real=$(realpath -m -- "$1" 2>/dev/null) || real=$1
  for name in runs code inputs envs secrets; do
    [[ $real/ != "$home/$name"/* ]] || refuse 2 "$1 is one of the folders that hpckit clean empties"
  done
  (umask 077 && mkdir -p -- "$1") || exit
  [[ -w $1 ]] || refuse 2 "you can't write to $1"
}

# enter_workspace FOLDER [INPUT]...: the job's inputs appear there under their names too.
enter_workspace() {
  local folder=$1 name
  shift
  mkdir -p -- "$folder" || exit
  for name; do
    if [[ -L $name && (-L $folder/$name || ! -e $folder/$name) ]]; then
      mkdir -p -- "$(dirname -- "$folder/$name")" && ln -sfn -- "$(readlink -- "$name")" "$folder/$name"
    fi
  done
  cd -- "$folder" || exit
}
