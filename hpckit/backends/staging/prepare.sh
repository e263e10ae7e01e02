# Sets up a submission's folder from a bundle. docs/protocol.md has the exit statuses.

unset chdir is_visit # The login may have such variables.

# set_submission WORKDIR RUN NUMBER: `run` becomes the run's folder, and `home` the submission's.
set_submission() {
  check_arguments "$# == 3"
  set_workdir "$1"
  run=$workdir/runs/$2 home=$workdir/runs/$2/submissions/$3
}

# Until the scheduler has been called, a failure leaves nothing behind.
undo() {
  rm -f "$secrets"
  [[ -z ${unprepared-} ]] || keep_prepared || return
  rm -rf "$home"
  [[ ${home##*/} != 1 ]] || rm -rf "$run"
}

no_room() {
  refuse 1 "can't write to $workdir: is the disk full, or the quota used up?"
}

# receive INPUT_NAME...: the bundle comes on the standard input.
receive() {
  local folder
  input_names=("$@") secrets=$workdir/secrets/${run##*/}.${home##*/}
  type -P tar >/dev/null || refuse 1 "there is no tar on the PATH there, and hpckit needs it to unpack the job"
  mkdir -p "$workdir" || no_room
  [[ ${home##*/} == 1 || -d $run/shared || -d $run/steps ]] || refuse 1 "the run's folder is gone: $run"
  for folder in "$workdir/runs" "$workdir/code" "$workdir/secrets" "$run" "$run/submissions"; do
    [[ -d $folder ]] || mkdir -m 700 "$folder" || [[ -d $folder ]] || no_room
  done
  mkdir "$home" || { [[ -e $home ]] && exit 4; } || no_room
  trap undo EXIT
  # An archive that was cut at a member's end looks whole to tar, so the last member is checked.
  TAR_OPTIONS='' tar -xmf - -C "$home" --no-same-owner && [[ -s $home/submission.json ]] || no_room
  [[ ! -e $home/secrets ]] || mv "$home/secrets" "$secrets" || no_room
}

# reopen: before a resume, the run's files become its own again.
reopen() {
  local copies problem
  # Without the archive, `unpack_again` goes on as after a purge.
  problem=$(restore_code "$run" 2>&1) || (($? == 3)) || refuse 1 "the run's freed code can't come back: $problem"
  for copies in "$run"/steps/*/*.copies; do
    [[ ! -e $copies ]] || relink_copies "$copies"
  done
  for copies in "$run"/steps/*/*.links; do
    [[ ! -e $copies ]] || note_later_changes "$copies"
  done
  make_writable "$run" || no_room
}

# set_chdir WRITTEN PATH: the run's file `chdir` keeps the path, so a resume stays there even if a variable has changed.
set_chdir() {
  check_arguments "$# == 2"
  local settings
  chdir=$2
  [[ ! -s $run/chdir ]] || IFS= read -r chdir <"$run/chdir"
  check_chdir "$1" "$chdir"
  chdir=$(cd -- "$chdir" && pwd) # Without . and doubled slashes, as the jobs' $PWD will have it.
  # Containers are given what input-paths lists.
  printf '%s\n' "$chdir" | tee "$run/chdir" >"$run/input-paths" || no_room
  for settings in "$home"/*/settings; do printf 'chdir=%q\n' "$chdir" >>"$settings" || no_room; done
}

# make_ready STEP...
make_ready() {
  check_arguments "$# >= 1"
  local step path
  [[ -z $input_problems ]] || refuse 2 "${input_problems%$'\n'}"
  for step; do mkdir -p "$run/steps/$step" || no_room; done
  for path in "$run"/code.listing "$run"/input-records/*.{source,listing}; do
    [[ ! -e $path ]] || echo "${path#"$run"/}" >>"$home/records" || no_room
  done
  # A resume brings run.json too, in case it has been purged.
  [[ -e $run/run.json ]] || { cluster_name >"$run/cluster" && mv "$home/run.json" "$run"; } || no_room
  rm -f "$home/run.json"
}
