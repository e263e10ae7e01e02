# Sets up the folder that a job starts in, for the supervisor.

unset chdir # Only the settings of a job that has the key may set it.
next_check=0 is_modelled=''

# If it fails, `folder_problem` may say why. `remarks` is for the log of the attempt that follows.
enter_folder() {
  input_problems='' folder_problem='' remarks='' is_modelled=''
  if ! check_folder; then
    folder_problem=${folder_problem:-${input_problems%$'\n'}} && folder_problem=${folder_problem//$'\n'/ }
    echo "hpckit: $folder_problem" >>"$log"
    return 1
  fi
  [[ -e $home/begun ]] || : >>"$home/begun"
  if [[ -n ${chdir-} ]]; then
    enter_chdir
  elif ((own_folder)); then
    make_folder "$run/points/$step/$point" || {
      [[ -z $remarks ]] || echo "$remarks" >>"$log"
      folder_problem="its folder can't be set up${remarks:+: ${remarks##*$'\n'}}"
      return 1
    }
    cd "$run/points/$step/$point"
  else
    make_writable "$run"
    cd "$run/shared"
  fi || return
  [[ -n ${chdir-} ]] || export HPCKIT_POINT_DIR=$PWD
  on_start
}

check_folder() {
  if [[ -z ${chdir-} ]]; then
    ((SECONDS >= next_check)) || return 0
    check_records && await_inputs 2>>"$log" && check_code && next_check=$((SECONDS + 5))
  elif [[ ! -d $chdir || ! -x $chdir ]]; then
    folder_problem="chdir: $host can't enter $chdir; it is gone, or on a disk that compute nodes don't have"
    return 1
  fi
}

# Nothing of hpckit's goes into that folder, so a point's own place lies in the run's.
enter_chdir() {
  export HPCKIT_RUN_CHDIR=$chdir HPCKIT_SHARED_DIR=$chdir HPCKIT_POINT_DIR=$chdir
  if ((own_folder)); then
    HPCKIT_POINT_DIR=$run/points/$step/$point
    mkdir -p "$HPCKIT_POINT_DIR" || return
  elif [[ -n $point_number ]]; then # The rerun of a point.
    HPCKIT_POINT_DIR=$run/shared
    mkdir -p "$HPCKIT_POINT_DIR" || return
  fi
  earlier_metrics=$(metrics_stamp)
  cd -- "$chdir" || return
}

metrics_stamp() { list_paths -H "$chdir/metrics.json" -prune -type f 2>/dev/null | tr -d '\0'; }

# For `results`: the one in the folder may be an earlier run's, and the next run will replace it.
keep_metrics() {
  local stamp draft=$run/.hpckit-partial-metrics.$host.$$
  [[ -n ${chdir-} ]] && stamp=$(metrics_stamp) && [[ -n $stamp && $stamp != "$earlier_metrics" ]] || return 0
  earlier_metrics=$stamp
  if ((!own_folder)) && [[ -z $point_number ]]; then
    [[ -n $(find -H "$chdir/metrics.json" -size +2048) ]] ||
      { mkdir -p "$run/shared" && cp -p -- "$chdir/metrics.json" "$draft" && mv -f "$draft" "$run/shared/metrics.json"; }
  elif [[ ! -e $HPCKIT_POINT_DIR/metrics.json ]]; then
    echo "hpckit: all points share $chdir/metrics.json, so \`results\` reads only \$HPCKIT_POINT_DIR/metrics.json" >>"$log"
  fi
}

# Takes the inputs that the awaited run has now made, and checks that a purge has spared the others.
await_inputs() {
  local file record name source kind=run
  for file in "$run"/input-records/*.source; do
    [[ -s $file ]] || continue
    record=${file%.source}
    { IFS= read -r -d '' name && IFS= read -r -d '' source; } <"$file"
    cd "$run/shared" && take_later_input && check_guessed_link && check_input || return
  done
}

# A job that finds no data may well complete.
check_guessed_link() {
  [[ -e $record.guessed && -L $name && ! -e $name ]] || return 0
  input_problem "$host has no $source; if that is on the login node's own disk, move it to a shared one"
}

# The jobs of an array start together. The first takes the input, and the others wait for it.
take_later_input() {
  local status=0 other deadline=$((SECONDS + 1800))
  while [[ -e $record.later ]] && ! mkdir "$record.lock" 2>/dev/null; do
    [[ -d $record.lock || -w ${record%/*} ]] && ((SECONDS < deadline)) && [[ -z $stopping ]] ||
      input_problem "the job that was copying it never finished" || return
    sleep 1
  done
  if [[ -e $record.later ]]; then
    [[ -e $source || ! -s $record.other ]] || { IFS= read -r -d '' other <"$record.other" && [[ -e $other ]] && source=$other; }
    { [[ -e $source ]] || input_problem "$source doesn't exist"; } && take_input && rm -f "$record.later" || status=1
  fi
  rmdir "$record.lock" 2>/dev/null
  return "$status"
}

# A cancel may send TERM again and again, to this script's subshells too.
leave_folder() {
  keep_metrics
  [[ ! -e $copies_listing ]] || (trap '' TERM && relink_copies "$copies_listing" deletions)
}
