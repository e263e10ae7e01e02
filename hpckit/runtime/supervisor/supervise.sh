# supervise.sh BATCH_FOLDER [INDEX [JOB_ID]]: what the scheduler really starts.
#
# It runs the step's script for each of this job's points, and leaves a line in <point>.state whenever
# an attempt starts or ends. That line is the verdict, which outlives the scheduler's memory.
#
# The batch's `settings` file, written by backends/staging/bundle.py, sets the variables that aren't set here.

home=${batch%/*}
submission=${home##*/}
run=${home%/submissions/*}
source "$batch/settings"
[[ -z $allocation ]] || join_allocation
[[ -z $role ]] || trap - EXIT
secrets=${run%/runs/*}/secrets/${run##*/}.$submission
mark=${run##*/}/submissions/$submission/${batch##*/}/$index
read -r -a points < <(sed -n "s/^$index //p" "$batch/slots")
((${#points[@]})) || refuse 1 "the scheduler's job.sh gave the index '$index', which is not in $batch/slots"
grace=10 # Seconds between TERM and KILL.
disk_full="the disk is full" # A requeue that isn't written down would never count towards max_requeues.
if ((max_requeues)); then why_no_requeue="no requeue is left"; else why_no_requeue=''; fi
child='' stopping='' warned='' limit_signalled='' local_dir='' local_file='' time_is_up='' began=-1
own_limit=$own_seconds # In SECONDS, as `limit` is: one that hpckit keeps, since the scheduler's is for more than this.
turns=$batch/turns.$index # For a job of several points, while it runs.
final_events='cancelled|preempted'
((${#points[@]} == 1 && at_once == 1)) && [[ -z $allocation ]] || final_events+='|completed|failed|out_of_memory'
((at_once == 1)) || has_signal_hooks=0

if ((passes_signals &= has_signal_hooks)); then
  catch_signals
else
  trap 'stopping=1' TERM INT HUP
  trap '[[ -z $child ]] || kill -USR1 "$child"' USR1
  trap '[[ -z $child ]] || kill -USR2 "$child"' USR2
  trap 'limit_signalled=1' URG # The scheduler says that the limit is near.
  trap - QUIT ALRM XCPU
fi
raise_early_signals
leave_script_files
take_webhook

# is_cancelled [POINT]
is_cancelled() { [[ -e $run/cancelled ]] && grep -sqxE "$submission (\*|$step (\*|${1:-$point}))" "$run/cancelled"; }

run_point() {
  local need='' retried=0
  select_point
  [[ ! -s $state ]] || retried=$(count retrying)
  ((${#needs[@]} == 0 || last_submission > submission)) || [[ -e $batch/needs-met ]] || is_over || is_cancelled || need=$(unmet_need)
  if ((last_submission > submission)); then # A resume has taken it over.
    return 1
  elif is_over; then
    : # The job was started again, but not for this point's sake.
  elif is_cancelled; then
    record cancelled
  elif [[ -n $need ]]; then
    record cancelled - "$need"
  elif ! enter_folder; then
    [[ -n $folder_problem ]] || folder_problem="its folder can't be set up"
    [[ -n $stopping ]] || pause 0.3 # A signal may have ended the copying before it reaches this process.
    if is_cancelled; then
      record cancelled
    elif [[ -n $stopping ]]; then
      record stopped
    else
      record failed 1 "$folder_problem"
    fi
  else
    tell_of_begin
    ((!limits_each_point)) || own_limit=$((SECONDS + own_seconds))
    run_attempts
    if ((${#points[@]} == 1)); then leave_folder; else leave_folder_soon; fi
    is_local_dir_unused || remove_local_dirs
  fi
  [[ $verdict == completed ]]
}

is_over() { ((last_submission == submission)) && [[ $verdict =~ ^($final_events)$ ]]; }

run_attempts() {
  while :; do
    if ! open_streams; then
      echo "hpckit: $folder_problem" >>"$log"
      record failed 1 "$folder_problem"
      return
    fi
    start
    watch
    conclude || return
  done
}

run_points() {
  local position=-1 job_mark=$mark
  for point in "${points[@]}"; do
    position=$((position + 1)) code=0
    if [[ -n $role ]]; then
      [[ ! -e $turns/$point ]] || continue
      ((began < 0)) || ! is_too_late || { : >>"$turns/late" && break; }
      take_turn || continue
      mark=$job_mark/$point
    fi
    run_point || result=$((code ? code : 1))
    [[ -z $stopping ]] || break
  done
  clear_ended
  remove_local_dirs
}

unset HPCKIT_REDIRECT
export HPCKIT_RUN_ID=${run##*/} HPCKIT_RUN_DIR=$run HPCKIT_SHARED_DIR=$run/shared HPCKIT_STOP_SIGNAL=$stop_signal
# Otherwise mpirun looks for X servers on ports 6000 to 6009, and hangs if a TensorBoard answers on 6006.
export HWLOC_COMPONENTS=${HWLOC_COMPONENTS--gl}
# Python holds back what it prints to a file, and a kill loses that. But a batch script's file would have another order.
((on_terminal || is_script || idle_seconds)) || export PYTHONUNBUFFERED=${PYTHONUNBUFFERED-1}
# A scheduler may give AMD's cards the same numbers in both variables, but the second counts within the first.
if [[ -n ${ROCR_VISIBLE_DEVICES-} && $ROCR_VISIBLE_DEVICES == "${HIP_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES-}}" ]] &&
  { visible=$(visible_amd_cards); [[ $visible != "$(allotted_amd_cards)" ]]; } && has_amd_gpus; then
  show_amd_cards "$ROCR_VISIBLE_DEVICES"
fi
export HPCKIT_RELAY=${relayed:+$home/relay.sh}
if ((binds)) && [[ -z $role ]]; then # A container sees the run's folder, and where its inputs lead.
  APPTAINER_BIND=$run$(sed 's/^/,/' "$run/input-paths" 2>/dev/null | tr -d '\n')${APPTAINER_BIND:+,$APPTAINER_BIND}
  export APPTAINER_BIND SINGULARITY_BIND=$APPTAINER_BIND
fi

result=0
if [[ $asking == lost ]]; then
  settle_lost_job
elif [[ $role == node ]]; then
  forward_signals
  run_lanes
  exit 0
elif [[ -n $role ]]; then
  become_lane "$role"
  run_points
  exit 0
elif ((at_once > 1)) && [[ -z $asking ]]; then
  forward_signals
  run_pool
else
  ((${#points[@]} == 1)) || [[ -n $asking ]] || mkdir -p "$turns"
  run_points
  [[ ! -e $turns ]] || rm -rf "$turns"
fi
((result)) || on_success
tell_of_end
if [[ -e $secrets ]]; then
  echo "$mark" >>"$home/ended"
  ends=0
  while read -r _; do ends=$((ends + 1)); done <"$home/ended"
  ((ends < job_count)) || (($(sort -u "$home/ended" | wc -l) < job_count)) || rm -f "$secrets"
fi
exit "$result"
