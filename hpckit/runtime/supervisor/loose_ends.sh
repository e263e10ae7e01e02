# What a script that has exited with 0 may have left undone.

# Its background processes get a moment, and a filter such as >(gzip) time to empty its pipe. `leftovers` names the
# programs that go on, also those that `timeout` or `setsid` has taken out of the script's group.
await_leftovers() {
  local pids pid patience ticks=0
  ! is_surely_alone || { left_nothing=1 && return; }
  while [[ -z $stopping ]]; do
    capture pids job_processes "$child" "$mark"
    [[ -n $pids ]] || { left_nothing=1 && return; }
    patience=1
    for pid in $pids; do [[ ! -p /proc/$pid/fd/0 ]] || patience=$grace; done
    if ((ticks++ >= 5 * patience)); then
      leftovers=$(ps -o comm= -p "${pids//$'\n'/,}" | LC_ALL=C tr -c '[:graph:]\n' _ | sort -u | head -n 5)
      return
    fi
    pause 0.2
    pass_on_signals
  done
}

# After a script that took a moment, only the few pids since its own need a look, and that takes no process.
is_surely_alone() {
  local pid last variables LC_ALL=C
  ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 402 && SECONDS <= began + 1)) && ! kill -0 -- "-$child" || return
  read -r _ _ _ _ last </proc/loadavg && ((last >= child && last < child + 500)) || return
  for ((pid = child + 1; pid <= last; pid++)); do
    [[ -O /proc/$pid ]] || continue
    variables=''
    read -r -N 1000000 variables <"/proc/$pid/environ"
    [[ $variables != *"HPCKIT_TASK=$mark"* ]] || return
  done
} 2>/dev/null

# Sets `undone`, a remark for the verdict.
note_loose_ends() {
  local signal=${missed_signal:-${held[0]-}}
  if [[ -n $signal ]]; then
    undone="it ended before the signal ${signal% *} could be passed on to it"
  elif [[ -n $leftovers ]]; then
    undone="it didn't wait for its background processes, which were ended: ${leftovers//$'\n'/, }"
  fi
}
