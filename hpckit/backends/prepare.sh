# shellcheck shell=bash disable=SC2154
# Sets up a submission's folder from a bundle. The caller sets `workdir`, `run` and `home`, the
# submission's folder. Exit statuses: 2, bad input; 3, send the code whole; 4, the number is taken.

# Until the scheduler has been called, a failure leaves nothing behind.
undo() {
  rm -rf "$secrets" "$home"
  [[ ${home##*/} != 1 ]] || rm -rf "$run"
}

no_room() {
  refuse 1 "can't write to $workdir: is the disk full, or the quota used up?"
}

# The bundle comes on the standard input.
receive() {
  local folder
  secrets=$workdir/secrets/${run##*/}.${home##*/}
  mkdir -p "$workdir" || no_room
  [[ ${home##*/} == 1 || -e $run/run.json ]] || refuse 1 "the run's folder is gone: $run"
  for folder in "$workdir/runs" "$workdir/code" "$workdir/secrets" "$run" "$run/submissions"; do
    [[ -d $folder ]] || mkdir -m 700 "$folder" || [[ -d $folder ]] || no_room
  done
  mkdir "$home" || { [[ -e $home ]] && exit 4; } || no_room
  trap undo EXIT
  # An archive that was cut at a member's end looks whole to tar, so the last member is checked.
  TAR_OPTIONS='' tar -xmf - -C "$home" --no-same-owner && [[ -s $home/submission.json ]] || no_room
  [[ ! -e $home/secrets ]] || mv "$home/secrets" "$secrets" || no_room
}

# take_code [FOLDER]: the code that the bundle brought, or else that of an earlier submission.
take_code() {
  if [[ -d $home/code ]]; then
    keep_code "$home/code" "$workdir/code" || { (($? == 3)) && exit 3; } || no_room
  elif [[ -n ${1-} ]]; then
    [[ -d $1/code ]] || refuse 1 "the frozen code is gone: $1/code"
    cp -Rl "$1/code" "$home/code" 2>/dev/null || cp -R "$1/code" "$home" || no_room
  fi
}

# code.listing tells `fetch` which files the job neither made nor changed.
unpack() {
  local before=$home/before
  mkdir -p "$run/shared" || no_room
  if [[ -e $run/code.listing ]]; then
    : >"$before"
    sleep 1 # A file system may keep only whole seconds.
    unpack_code "$home/code" "$run/shared" || no_room
    (cd "$run/shared" && list_paths . -newer "$before") >>"$run/code.listing" || no_room
  else
    [[ ! -d $home/code ]] || unpack_code "$home/code" "$run/shared" || no_room
    list_files "$run/shared" >"$run/code.listing" || no_room
  fi
}

# link_input NAME PATH [later]: with `later`, a run that this one waits for has yet to make it.
link_input() {
  local link=$run/shared/$1
  [[ -e $2 || -n ${3-} ]] || problems+="inputs.$1: $2 doesn't exist on the cluster"$'\n'
  if [[ -e $link && ! -L $link ]]; then
    rmdir "$link" 2>/dev/null || problems+="inputs.$1: the code has a file of that name too; exclude it"$'\n'
  fi
  [[ -n $problems ]] || { mkdir -p "${link%/*}" && ln -sfn "$2" "$link"; } || no_room
  [[ ! -e $2 ]] || echo "$2" >>"$run/input-paths"
}

# make_ready STEP...
make_ready() {
  local step
  [[ -z $problems ]] || refuse 2 "${problems%$'\n'}"
  for step; do mkdir -p "$run/steps/$step" || no_room; done
  [[ ! -e $home/run.json ]] || { cluster_name >"$run/cluster" && mv "$home/run.json" "$run"; } || no_room
}

problems=''
