# Hands a prepared submission to the scheduler, exactly once.
#
# Whoever makes the folder `claim` decides the submission's fate: this script, or a later command that
# found it unfinished and calls it off. The file `receipt` then tells what happened.

claim() {
  # From here on a hang-up must not stop anything. Ignoring the signals would pass that on to the job.
  trap : HUP INT PIPE TERM
  cd "$run/shared" || exit
  mkdir "$home/claim" 2>/dev/null || refuse 1 "another hpckit command has called this submission off"
  echo "claimed $(date +%s)" >"$home/receipt" || no_room
  trap - EXIT
  ids=() remarks=''
}

# submit_batch BATCH NEEDS AFTER [FLAG]...
submit_batch() {
  check_arguments "$# >= 3"
  local batch=$1 folder=$home/$1 tag=${home#"$workdir/runs/"}/$1 reply status id pause
  shift
  printf 'exec bash -p %q %q\n' "$home/supervise.sh" "$folder" >>"$folder/script" || withdraw 1 "can't write to $folder"
  reply=$(scheduler_submit "$tag" "$folder" "$@" 2>&1 </dev/null)
  status=$?
  id=$(scheduler_id <<<"$reply" | sort -u)
  # A wrapper may speak of other jobs too, and a command that fails may have queued this one all the same.
  # Then the queue knows.
  [[ $status == 0 && $id != *$'\n'* ]] || id=''
  for pause in 0 2 5; do
    if [[ -n $id ]] || ((pause && status && status != 75)); then break; fi
    sleep "$pause"
    id=$(scheduler_find "$tag")
  done
  if [[ -z $id ]] && ((status == 0 || status == 75)); then
    echo "end unsure" >>"$home/receipt"
    refuse 75 "$reply"
  fi
  [[ -n $id ]] || withdraw 5 "$reply"
  ids[batch]=$id
  echo "job $batch $id" >>"$home/receipt"
  reply=$(grep -avwF -- "${id%;*}" <<<"$reply")
  [[ $remarks == *"$reply"* ]] || remarks+=$reply$'\n'
}

withdraw() {
  echo "${home##*/} *" >>"$run/cancelled"
  ((${#ids[@]} == 0)) || scheduler_cancel "${ids[@]}"
  echo "end void" >>"$home/receipt"
  # A later submission keeps its number: its withdrawn jobs may have left verdicts under it.
  if [[ ${home##*/} == 1 ]]; then undo; else rm -f "$secrets"; fi
  refuse "$@"
}

finish() {
  echo "end ok" >>"$home/receipt"
  printf '@run %s\0' "$run"
  printf '@job %s\0' "${ids[@]}"
  printf %s "$remarks" >&2
}
