# Sets up the folder that a job starts in, for the supervisor.

# If it fails, `folder_problem` may say why. `remarks` is for the log of the attempt that follows.
enter_folder() {
  input_problems='' folder_problem='' remarks=''
  if ! check_records || ! await_inputs 2>>"$log" || ! check_code; then
    folder_problem=${folder_problem:-${input_problems%$'\n'}} && folder_problem=${folder_problem//$'\n'/ }
    echo "hpckit: $folder_problem" >>"$log"
    return 1
  fi
  [[ -e $home/begun ]] || : >>"$home/begun"
  if ((own_folder)); then
    remarks=$(populate_point 2>&1) || { echo "$remarks" >>"$log" && return 1; }
    cd "$run/points/$step/$point"
  else
    make_writable "$run"
    cd "$run/shared"
  fi && on_start
}

# Takes the inputs that the awaited run has now made, and checks that a purge has spared the others.
await_inputs() {
  local file record name source kind=run
  for file in "$run"/input-records/*.source; do
    [[ -s $file ]] || continue
    record=${file%.source}
    { IFS= read -r -d '' name && IFS= read -r -d '' source; } <"$file"
    cd "$run/shared" && take_later_input && check_input || return
  done
}

# The jobs of an array start together. The first takes the input, and the others wait for it.
take_later_input() {
  local status=0 deadline=$((SECONDS + 1800))
  while [[ -e $record.later ]] && ! mkdir "$record.lock" 2>/dev/null; do
    [[ -d $record.lock || -w ${record%/*} ]] && ((SECONDS < deadline)) && [[ -z $stopping ]] ||
      input_problem "the job that was copying it never finished" || return
    sleep 1
  done
  if [[ -e $record.later ]]; then
    { [[ -e $source ]] || input_problem "$source doesn't exist"; } && take_input && rm -f "$record.later" || status=1
  fi
  rmdir "$record.lock" 2>/dev/null
  return "$status"
}

# A cancel may send TERM again and again, to this script's subshells too.
leave_folder() {
  [[ ! -e $copies_listing ]] || (trap '' TERM && relink_copies "$copies_listing" deletions)
}
