# One attempt at a point: starting its script, watching it, and the verdict on how it ended.

become_script() {
  ((!passes_signals)) || exec 3<&- 4<&- 5>&- 7<&-
  [[ -z ${HPCKIT_REDIRECT-} ]] || grep -q HPCKIT_REDIRECT "$home/$step.sh" || eval "$HPCKIT_REDIRECT" # A site's own template.
  set -- "$secrets" "${shell[@]}" "$home/$step.sh" # The user's variables may have the names of these.
  export HPCKIT_TASK=$mark
  unset HPCKIT_SHARE HPCKIT_NO_STEPS
  [[ ! -d $batch/bin ]] || export HPCKIT_NO_STEPS=$batch/bin HPCKIT_SHARED_JOB="$id_variable ${!id_variable}"
  ((!lends_terminal)) || take_terminal
  eval "$HPCKIT_EXPORTS" && unset HPCKIT_EXPORTS
  [[ ! -e $1 ]] || source "$1"
  exec "${@:2}"
}

start() {
  make_local_dir
  attempt=$((attempt + 1)) warned='' ended_by='' signalled='' script_pid='' missed_signal='' leftovers='' left_nothing=''
  read_clock started
  count_oom_kills
  earlier_kills=$oom_kills began=$SECONDS ran_over=''
  ((attempt == 1)) || echo "hpckit: attempt $attempt" | tee -a "$log"
  [[ -z $remarks ]] || echo "$remarks" >>"$log"
  remarks=''
  export HPCKIT_ATTEMPT=$attempt HPCKIT_POINT=${point_number:-$point} HPCKIT_STOP_FILE=$run/steps/$step/$point.$attempt.stop
  # The script empties this file after its setup lines, of which one may exit before that.
  export HPCKIT_SETUP_FILE=$run/steps/$step/$point.setup
  ((reports_setup)) && echo >"$HPCKIT_SETUP_FILE" || unset HPCKIT_SETUP_FILE
  record running
  start_sampling
  set -m # A process group of its own, and no ignored signals.
  (if ((idle_seconds)); then hold_allocation; else become_script; fi) </dev/null >>"$log" 2>&1 &
  child=$!
  set +m
  start_witnesses
}

warn() {
  warned=1
  : >"$HPCKIT_STOP_FILE"
  echo "hpckit: $1" >>"$log"
  [[ -z $HPCKIT_STOP_SIGNAL || -n $HPCKIT_RELAY ]] || signal_programs "$HPCKIT_STOP_SIGNAL" "$child"
}

may_requeue() {
  local used
  capture used count 'requeued|stopped'
  ((used < max_requeues))
}

# A signal may end the rendered script, while the batch script that it waits for is still saving.
is_running() {
  local script
  ! kill -0 "$child" 2>/dev/null || return 0
  [[ -n $signalled && -n $script_pid && $script_pid != "$child" ]] || return 1
  capture script ps -o pgid= -o stat= -p "$script_pid"
  [[ $script =~ ^\ *$child\ +[^Z\ ] ]]
}

# Wait for the script's end. `ended_by` says why, if hpckit ended it.
watch() {
  local ticks=0 last_moment=$((notice < 120 ? notice / 4 : 30))
  while [[ -z $stopping$ended_by ]] && is_running; do
    if ((!passes_signals && !is_script)); then doze "$child"; elif ((ticks++ < 50)); then pause 0.1; else pause 1; fi
    ((passes_signals)) || is_running || break
    clear_ended_if_due
    [[ -z $allocation ]] || mind_allocation
    pass_on_signals
    copy_streams
    sample "$child" "$mark"
    if ((notice && limit_signalled)); then limit_signalled='' && ask_for_limit; fi
    if ((notice && limit)) && [[ -z $warned ]] && ends_within "$notice"; then
      ! is_running || warn "the time limit is $((limit - SECONDS)) s away"
    elif ((notice && own_seconds && SECONDS >= own_limit - notice)) && [[ -z $warned ]]; then
      ! is_running || { ran_over=1 && warn "the time limit is $((own_limit - SECONDS)) s away"; }
    elif ((own_seconds && SECONDS > own_limit)); then
      ! is_running || ran_over=1 ended_by=timeout
    elif ((enforce_limit && SECONDS > limit)) ||
      { ((notice && limit && SECONDS >= limit - last_moment)) && may_requeue && ends_within "$last_moment"; }; then
      ! is_running || ended_by=timeout
    elif { ((${#points[@]} > 1)) || [[ -n $allocation ]]; } && is_cancelled; then
      ended_by=cancelled
    fi
  done
  if [[ -n $ended_by ]]; then
    end_processes "$((enforce_limit || !limit ? grace : (limit - SECONDS > 2 * grace ? grace : 1)))" "$child" "$mark"
  fi
  [[ -z $stopping ]] || return 0
  wait "$child"
  code=$?
  if ((passes_signals && code > 128)); then # It may be the status of a `wait` that a signal has cut short.
    run_pending_traps
    wait "$child"
    code=$?
  fi
  # The scheduler's signal may have reached the script before it reaches this process.
  [[ -n $ended_by || ! $code =~ ^(130|137|143)$ ]] || sleep 1
  [[ -n $ended_by$warned ]] || ((code)) || await_leftovers
  pass_on_signals
  check_own_ending
  copy_streams
}

# Status 0: another attempt follows at once.
conclude() {
  local killed='' skipped='' undone='' waited
  [[ -n $stopping$ended_by ]] || ! was_preempted_first || stopping=preempted
  [[ -z $stopping ]] || stop
  [[ -n $left_nothing ]] || end_processes "$grace" "$child" "$mark" # What it left in the background.
  note_loose_ends
  stop_sampling
  child='' held=()
  close_streams
  keep_metrics
  [[ -n $ended_by$warned ]] || ((own_folder)) || note_deletions # Near the limit there is no time for it.
  count_oom_kills
  ((oom_kills <= earlier_kills)) || killed="one of its processes was killed for lack of memory"
  [[ -z $killed || -z $role$allocation ]] || killed="a process of the job that it shares was killed for lack of memory"
  [[ ! -s ${HPCKIT_SETUP_FILE-} ]] || skipped="a setup line ended the script, so the command didn't run"
  [[ -z ${HPCKIT_SETUP_FILE-} ]] || ((${#points[@]} > 1)) || rm -f "$HPCKIT_SETUP_FILE"
  [[ -z $warned ]] || rm -f "$HPCKIT_STOP_FILE"
  if ((makes_call && code == 0)) && [[ -z $ended_by$warned && ! -e $run/returns/$HPCKIT_POINT.$attempt.pickle ]]; then
    echo "hpckit: ${skipped:-Python has exited with status 0, but the function never returned}" >>"$log"
    code=1
  fi
  if [[ $ended_by == cancelled ]] || { ((code)) && is_cancelled; }; then
    record cancelled
  elif [[ -n $ended_by$warned ]]; then
    # A program that heeds the warning may well exit with 0, so its status doesn't say that it is done.
    out_of_time
    if [[ -z $ran_over ]] || ((!limits_each_point)); then # Else the next point has time of its own.
      if [[ -z $role ]]; then stopping=1; else time_is_up=1; fi
    fi
  elif ((code == 0)); then
    report_samples "$point"
    record completed 0 "${skipped:-${killed:-${stream_remark:-$undone}}}"
  elif ((retried++ < retries)); then
    record retrying "$code" "exit code $code; trying again"
    for ((waited = 0; waited < retry_pause && !stopping; waited++)); do pause 1; done
    [[ -z $stopping ]] || stop
    return 0
  elif [[ -n $killed && (-z $role$allocation || $code == 137) ]]; then
    record out_of_memory "$code"
  else
    record failed "$code" "$killed"
  fi
  return 1
}

# The scheduler wants this job gone, and may not wait: so the verdict comes first.
stop() {
  local again=''
  [[ -z $role ]] || trap '' TERM INT HUP
  : >"$HPCKIT_STOP_FILE"
  if is_cancelled; then
    record cancelled
  elif [[ $stopping != preempted ]] && { ((max_requeues == 0)) || ! was_preempted; }; then
    record stopped
  elif may_requeue; then
    if record requeued - "after preemption"; then again=1; else record preempted - "$disk_full"; fi
  else
    record preempted - "$why_no_requeue"
  fi
  if [[ -n $child ]] && ((is_script)); then
    [[ $end_scope != all ]] || signal_daemons TERM "$child" "$mark"
    await_script "$((again ? 2 * grace : 0))"
    [[ $end_scope == all ]] || signal_processes TERM "$child" "$mark"
    tail -c 1048576 "$log" | kill_notice
    await_processes "$grace" "$child" "$mark"
    close_streams
  elif [[ -n $child ]]; then
    sleep 0.3
    # A second TERM may cut short a program that is saving, so only those get one that the first has missed.
    if [[ $end_scope != all ]] && { [[ -n $end_scope ]] || is_running; }; then
      signal_processes TERM "$child" "$mark"
    else
      signal_daemons TERM "$child" "$mark"
    fi
    ((enforce_limit)) || kill_later "$((2 * grace))" "$child" "$mark"
    await_processes "$((enforce_limit ? grace : 2 * grace))" "$child" "$mark"
  fi
  stop_sampling
  [[ -z $again ]] || requeue
  leave_folder
  clear_ended
  remove_local_dirs
  tell_of_end
  exit 143
}

out_of_time() {
  if may_requeue && ! is_cancelled; then
    record requeued - "near its time limit" || { record timeout - "$disk_full"; return; }
    [[ -z $role ]] || { : >>"$turns/late"; return; }
    clear_ended
    requeue
    [[ -z $stopping ]] || { remove_local_dirs; exit 143; }
    record timeout - "the scheduler refused to queue it again"
  else
    record timeout - "$why_no_requeue"
  fi
}
