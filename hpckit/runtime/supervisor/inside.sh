# What differs for a job that an allocation's holder has started, and not the scheduler.

# The holder's HPCKIT_SHARE has the seconds that the allocation has left, its GPUs, and the places of this job's.
# HPCKIT_WAITED has the seconds since the submit.
join_allocation() {
  local held_gpus own_gpus
  read -r limit held_gpus own_gpus <<<"${HPCKIT_SHARE-}"
  export HPCKIT_SHARE="${limit:=0} 0" # For a packed job's lanes, which divide what this process sees.
  [[ ${HPCKIT_WAITED-} != [01] ]] || is_code_fresh=1
  unset HPCKIT_WAITED
  index=$element enforce_limit=0 has_signal_hooks=0
  trap - EXIT
  # shellcheck disable=SC2086
  ((held_gpus == 0)) || show_gpus $own_gpus || refuse 1 "hpckit: the allocation has too few GPUs: ${CUDA_VISIBLE_DEVICES-}"
  ((!is_element)) || become_element
  ((at_once > 1)) || narrow_job
  on_success() { :; }
  was_preempted_first() { return 1; }
}

# Each tick.
mind_allocation() {
  local pid
  kill -0 "$PPID" 2>/dev/null || stopping=1
  ((lends_terminal)) && [[ -e $batch/terminal.pid ]] && read -r pid _ <"$batch/terminal" || return 0
  kill -0 "$pid" 2>/dev/null || kill -HUP -- "-$child"
}

# In the script's process: its streams become the terminal that interactive/lend_terminal.sh offers.
take_terminal() {
  local pid device deadline=$((SECONDS + 120))
  until read -r pid device TERM 2>/dev/null <"$batch/terminal"; do
    ((SECONDS < deadline)) || refuse 1 "hpckit: no terminal has come for it"
    sleep 0.05
  done
  kill -0 "$pid" 2>/dev/null || refuse 1 "hpckit: its terminal has gone"
  echo "hpckit: its output goes to a terminal, and is not kept"
  export TERM
  sh -c 'echo $PPID' >"$batch/terminal.pid"
  exec <>"$device" >&0 2>&0
}

# The holder has seen this job's supervisor die of a signal, or exit as a program does that has.
settle_lost_job() {
  end_processes "$grace" none "$mark"
  for point in "${points[@]}"; do
    select_point
    ((last_submission > submission)) || { ((last_submission == submission)) && [[ $verdict =~ ^($final_events|timeout)$ ]]; } ||
      record_each failed "its supervisor was killed" "$point"
  done
  rm -rf "$turns"
  tell_of_end
  exit 0
}
