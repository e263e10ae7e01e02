# The supervisor of a packed job. It starts the lanes, and runs no point itself.
#
# On several nodes it starts one more of its kind on each. HPCKIT_ROLE tells those, and the lanes, what they are.

lanes=()

signal_lanes() { ((${#lanes[@]} == 0)) || kill -s "$1" "${lanes[@]}" 2>/dev/null; }

has_lanes() {
  local pid alive=()
  for pid in "${lanes[@]}"; do ! kill -0 "$pid" 2>/dev/null || alive+=("$pid"); done
  lanes=("${alive[@]}")
  ((${#lanes[@]}))
}

forward_signals() {
  trap 'signal_lanes USR1' USR1
  trap 'signal_lanes USR2' USR2
  trap 'signal_lanes URG' URG
}

take_lane_number() {
  local point number
  for ((number = 0; number < at_once; number++)); do point=lane$number && take_turn && return; done
  return 1
}

run_lanes() {
  local place terms=0
  for ((place = 0; place < lanes_per_node; place++)); do
    # Where the nodes have room for more lanes than were asked for, the last ones find no number.
    ((nodes == 1)) || take_lane_number || break
    # The trap keeps the lane from ignoring signals, as a background command otherwise does.
    (trap - INT QUIT && HPCKIT_ROLE=$place exec bash -p "$home/supervise.sh" "$batch" "$index" "$job_id") </dev/null &
    lanes+=($!)
  done
  while has_lanes; do
    [[ ! -e $turns/stop ]] || stopping=1
    [[ -z $allocation ]] || mind_allocation
    [[ -z $stopping ]] || ((terms++ >= 3)) || signal_lanes TERM
    doze "${lanes[0]}"
  done
  end_processes "$grace" none "$mark/[0-9]+" # Those of a lane that was killed outright.
}

# A TERM would make the scheduler's launcher kill the lanes outright, so they learn of it from a file.
run_nodes() {
  (trap - INT QUIT && export HPCKIT_ROLE=node && on_all_nodes bash -p "$home/supervise.sh" "$batch" "$index" "$job_id") </dev/null &
  lanes=($!)
  while has_lanes; do
    [[ -z $stopping ]] || : >>"$turns/stop"
    doze "${lanes[0]}"
  done
}

run_pool() {
  rm -rf "$turns"
  mkdir "$turns"
  ((max_requeues == 0)) || { echo >>"$batch/$index.starts" && : >"$turns/counted"; }
  if ((nodes > 1)); then run_nodes; else run_lanes; fi
  settle_points
}

# Gives a verdict to each point that its lane has left without one, and queues the job again for those that are left.
settle_points() {
  local left=() orphans=() was_requeued='' was_stopped='' again=''
  for point in "${points[@]}"; do sort_point; done
  # The scheduler's signal may have reached the lanes before it reaches this process.
  [[ -n $stopping$was_requeued || -e $turns/late ]] || ((${#left[@]} + ${#orphans[@]} == 0)) || sleep 1
  if [[ -n $stopping$was_stopped ]]; then settle_after_signal; else settle_after_lanes; fi
  rm -rf "$turns"
  [[ -z $again ]] || requeue
  [[ -z $stopping ]] || { tell_of_end; exit 143; }
  [[ -z $again ]] || record_each timeout "the scheduler refused to queue it again" "${left[@]}"
}

# `left` gets the points that have yet to run, and `orphans` those that a lane has taken and given no ending.
sort_point() {
  select_point
  ((last_submission == submission)) || verdict=''
  [[ $verdict == completed ]] || ((result)) || result=${last_code//-/1}
  [[ $verdict == completed ]] || ((result)) || result=1
  if ((last_submission > submission)) || [[ $verdict =~ ^($final_events)$ ]]; then
    return
  elif [[ ! -e $turns/$point ]]; then
    left+=("$point")
  else
    case $verdict in
      requeued) left+=("$point") was_requeued=1 ;;
      stopped) was_stopped=1 ;;
      timeout) ;;
      *) orphans+=("$point") ;;
    esac
  fi
}

# This and the next set `again` if the job is to be queued again.
settle_after_signal() {
  if has_requeue_left && ! is_cancelled none && was_preempted; then
    again=1
    record_each requeued "after preemption" "${orphans[@]}"
  else
    record_each stopped '' "${orphans[@]}"
    [[ -n $stopping ]] || record_each cancelled "its job ended before this point's turn" "${left[@]}"
  fi
}

settle_after_lanes() {
  record_each failed "its supervisor was killed" "${orphans[@]}"
  if [[ -z $was_requeued && ! -e $turns/late ]]; then
    record_each failed "its job couldn't start it" "${left[@]}"
  elif ! has_requeue_left; then
    record_each timeout "its job ran out of time before this point's turn" "${left[@]}"
  elif [[ -e $turns/late ]] && ((${#left[@]})); then
    again=1
  fi
}

# record_each EVENT REASON POINT...
record_each() {
  for point in "${@:3}"; do
    select_point
    [[ $verdict =~ ^(running|retrying)$ ]] && ((last_submission == submission)) && started=$last_start
    if is_cancelled; then record cancelled; else record "$1" - "$2"; fi
  done
}
