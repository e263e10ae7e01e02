# What a task's container runs. The lines that follow this file call `set_submission`, define `prepare`, which turns
# the bundle into the run's folder, and call `start_job`.

context=$(cd "${0%/*}" && pwd)
unset HPCKIT_RECORD

refuse() {
  local line
  while IFS= read -r line; do echo "hpckit can't start the job: $line" >&2; done <<<"$2"
  exit "$1"
}

# A sweep's containers start together. The first sets the folder up, and the others wait for it.
set_up() {
  local lock=$workdir/.${run##*/}.${home##*/}.lock
  mkdir -p "$workdir" && [[ -w $workdir ]] || refuse 1 "can't write to $workdir as $(id -un 2>/dev/null || id -u)"
  until [[ -e $home/ready ]]; do
    if mkdir "$lock" 2>/dev/null; then
      (
        [[ ! -e $home/ready ]] || exit 0
        prepare <"$context/bundle.tar"
        : >"$home/ready" || no_room
        trap - EXIT
      )
      status=$?
      rmdir "$lock"
      ((status == 0)) || exit "$status"
    elif ((SECONDS > 600)); then
      refuse 1 "the point that was setting up $run never finished"
    else
      sleep 1
    fi
  done
}

# link_mount NAME: show one of the profile's mounts in the job's folder, unless the code has that name.
link_mount() {
  check_arguments "$# == 1"
  local link=$run/shared/$1
  exists "$link" || { mkdir -p "${link%/*}" && ln -s "${context%/*}/$1" "$link"; } || no_room
}

# start_job STEP BATCH
start_job() {
  check_arguments "$# == 2"
  local index=$HPCKIT_SLOT point
  unset HPCKIT_SLOT
  set_up
  point=$(sed -n "s/^$index //p" "$home/$2/slots")
  exec "${DET_PYTHON_EXECUTABLE:-python3}" -I "$context/relay.py" "$run/steps/$1/$point".{log,state} \
    bash "$home/supervise.sh" "$home/$2" "$index" "${DET_TASK_ID:--}"
}
