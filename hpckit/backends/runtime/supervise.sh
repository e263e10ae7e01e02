# shellcheck shell=bash disable=SC2154
# supervise.sh BATCH_FOLDER [INDEX [JOB_ID]]: what the scheduler really starts.
#
# It runs the step's script for each of this job's points, and leaves a line in <point>.state whenever
# an attempt starts or ends. That line is the verdict, which outlives the scheduler's memory:
#
#   SUBMISSION ATTEMPT EVENT EXIT_CODE STARTED NOW JOB_ID HOST REASON...
#
# The batch's `settings` file, written by backends/bundle.py, sets the variables that aren't set here.

home=${batch%/*}
submission=${home##*/}
run=${home%/submissions/*}
# shellcheck source=/dev/null
source "$batch/settings"
secrets=${run%/runs/*}/secrets/${run##*/}.$submission
mark=${run##*/}/submissions/$submission/${batch##*/}/$index
read -r -a points < <(sed -n "s/^$index //p" "$batch/slots")
grace=10 # Seconds between TERM and KILL.
child='' stopping='' warned=''

trap 'stopping=1' TERM INT HUP
trap '[[ -z $child ]] || kill -USR1 "$child"' USR1
trap '[[ -z $child ]] || kill -USR2 "$child"' USR2

record() {
  echo "$submission $attempt $1 ${2:--} $started $(date +%s) $job_id $host ${3-}" >>"$state"
}

count() { grep -cE "^$submission [0-9]+ ($1) " "$state"; }

is_cancelled() { grep -sqxE "$submission (\*|$step (\*|$point))" "$run/cancelled"; }

# Prints the first needed step that hasn't completed. Schedulers can't be trusted with this: Slurm starts
# a job whose parent it has forgotten, even a failed one.
unmet_need() {
  local need name folder size since deadline=$((SECONDS + parent_patience)) good bad
  [[ ! -e $batch/needs-met ]] || return 0
  for need in "${needs[@]}"; do
    read -r folder size since name <<<"$need"
    while :; do
      read -r good bad < <(printf '%s\0' "$run/../$folder"/*.state | xargs -0 grep -sH '' |
        sed 's/^.*\/\([0-9]*\)\.state:/\1 /' | awk -v since="$since" '$2 >= since { last[$1] = $4 }
          END { for (p in last) { good += last[p] == "completed"; bad += last[p] !~ /completed|running/ }
                print good + 0, bad + 0 }')
      ((good < size)) || continue 2
      ((bad == 0 && SECONDS < deadline)) || break
      sleep 2
    done
    echo "$name"
    return
  done
  ((${#needs[@]} == 0)) || : >"$batch/needs-met"
}

# A sweep's point works in a folder of its own, with links to what the shared folder holds.
enter_folder() {
  local folder=$run/shared entry name output links=()
  if ((own_folder)); then
    folder=$run/points/$step/$point
    mkdir -p "$folder" || return
    for entry in "$run"/shared/* "$run"/shared/.[!.]*; do
      name=${entry##*/}
      [[ -e $entry && ! -e $folder/$name && ! -L $folder/$name ]] || continue
      for output in "${outputs[@]}"; do
        # shellcheck disable=SC2053
        [[ $name == $output && ! -L $entry && $output != \* ]] && break
        output=''
      done
      if [[ -d $entry && ! -L $entry && (-n $output || -z $(ls "$entry")) ]]; then
        mkdir "$folder/$name" # It is there to be written to.
      elif [[ -z $output ]]; then
        links+=("../../../shared/$name")
      fi
    done
    ((${#links[@]} == 0)) || ln -s "${links[@]}" "$folder" || return
  fi
  cd "$folder" && on_start
}

start() {
  attempt=$((attempt + 1)) started=$(date +%s) warned='' cut=''
  ((attempt == 1)) || echo "hpckit: attempt $attempt" | tee -a "$log"
  export HPCKIT_ATTEMPT=$attempt HPCKIT_POINT=$point HPCKIT_STOP_FILE=$run/steps/$step/$point.$attempt.stop
  record running
  start_sampling
  set -m # A process group of its own, and no ignored signals.
  (
    # shellcheck source=/dev/null
    [[ ! -e $secrets ]] || source "$secrets"
    HPCKIT_TASK=$mark exec "${shell[@]}" "$home/$step.sh"
  ) </dev/null >>"$log" 2>&1 &
  child=$!
  set +m
}

warn() {
  warned=1
  : >"$HPCKIT_STOP_FILE"
  echo "hpckit: $1" >>"$log"
  [[ -z $HPCKIT_STOP_SIGNAL || -n $HPCKIT_RELAY ]] || signal_programs "$HPCKIT_STOP_SIGNAL" "$child"
}

may_requeue() { (($(count 'requeued|stopped') < max_requeues)); }

# Wait for the script's end. `cut` says why, if hpckit ended it.
watch() {
  local ticks=0 last_moment=$((limit - (notice < 120 ? notice / 4 : 30)))
  while [[ -z $stopping$cut ]] && kill -0 "$child" 2>/dev/null; do
    if ((ticks++ < 50)); then sleep 0.1; else sleep 1; fi
    sample "$child" "$mark"
    if ((notice && SECONDS >= limit - notice)) && [[ -z $warned ]]; then
      warn "the time limit is $((limit - SECONDS)) s away"
    elif ((enforce_limit && SECONDS > limit)) || { ((notice && SECONDS >= last_moment)) && may_requeue; }; then
      cut=timeout
    elif ((${#points[@]} > 1)) && is_cancelled; then
      cut=cancelled
    fi
  done
  if [[ -n $cut ]]; then
    end_processes "$((enforce_limit ? grace : (limit - SECONDS > 2 * grace ? grace : 1)))" "$child" "$mark"
  fi
  [[ -z $stopping ]] || return 0
  wait "$child"
  code=$?
  # The scheduler's signal may have reached the script before it reaches this process.
  [[ -n $cut || ! $code =~ ^(130|137|143)$ ]] || sleep 1
}

# Status 0: another attempt follows at once.
conclude() {
  [[ -n $stopping$cut ]] || ! was_preempted_first || stopping=preempted
  [[ -z $stopping ]] || stop
  end_processes "$grace" "$child" "$mark" # What it left in the background.
  child=''
  if [[ $cut == cancelled ]] || { ((code)) && is_cancelled; }; then
    record cancelled
  elif [[ -n $cut$warned ]]; then
    # A program that heeds the warning may well exit with 0, so its status doesn't say that it is done.
    out_of_time
    stopping=1
  elif ((code == 0)); then
    report_samples "$point"
    record completed 0
  elif (($(count retrying) < retries)); then
    record retrying "$code" "exit code $code; trying again"
    sleep "$retry_pause" &
    wait $!
    [[ -z $stopping ]] || stop
    return 0
  else
    record failed "$code"
  fi
  return 1
}

# The scheduler wants this job gone, and may not wait: so the verdict comes first.
stop() {
  local again=''
  : >"$HPCKIT_STOP_FILE"
  if is_cancelled; then
    record cancelled
  elif [[ $stopping != preempted ]] && { ((max_requeues == 0)) || ! was_preempted; }; then
    record stopped
  elif may_requeue; then
    again=1
    record requeued - "after preemption"
  elif ((max_requeues)); then
    record preempted - "no requeue is left"
  else
    record preempted
  fi
  if [[ -n $child ]]; then
    sleep 0.3
    # A second TERM may cut short a program that is saving, so only those get one that the first has missed.
    if kill -0 "$child" 2>/dev/null; then signal_processes TERM "$child" "$mark"; else signal_daemons TERM "$child" "$mark"; fi
    ((enforce_limit)) || kill_later "$((2 * grace))" "$child" "$mark"
    await_processes "$((enforce_limit ? grace : 2 * grace))" "$child" "$mark"
  fi
  [[ -z $again ]] || requeue
  exit 143
}

out_of_time() {
  if may_requeue && ! is_cancelled; then
    record requeued - "near its time limit"
    requeue
    [[ -z $stopping ]] || exit 143
    record timeout - "the scheduler refused to queue it again"
  elif ((max_requeues)); then
    record timeout - "no requeue is left"
  else
    record timeout
  fi
}

run_point() {
  local last=0 event='' settled='cancelled|preempted' need
  ((${#points[@]} == 1)) || settled+='|completed|failed'
  state=$run/steps/$step/$point.state log=$run/steps/$step/$point.log attempt=0 started=-
  [[ ! -s $state ]] || read -r last attempt event _ < <(tail -n 1 "$state")
  if ((last > submission)); then # A resume has taken it over.
    return 1
  elif ((last == submission)) && [[ $event =~ ^($settled)$ ]]; then
    : # The job was started again, but not for this point's sake.
  elif is_cancelled; then
    record cancelled
  elif need=$(unmet_need) && [[ -n $need ]]; then
    record cancelled - "$need didn't complete"
  elif ! enter_folder; then
    record failed 1 "its folder can't be set up"
  else
    while :; do
      start
      watch
      conclude || break
    done
  fi
  [[ $(tail -n 1 "$state") == *" completed "* ]]
}

export HPCKIT_RUN_ID=${run##*/} HPCKIT_RUN_DIR=$run HPCKIT_SHARED_DIR=$run/shared HPCKIT_STOP_SIGNAL=$stop_signal
# Otherwise mpirun looks for X servers on ports 6000 to 6009, and hangs if a TensorBoard answers on 6006.
export HWLOC_COMPONENTS=${HWLOC_COMPONENTS--gl}
export HPCKIT_RELAY=${relayed:+$home/relay.sh}
if ((binds)); then # A container sees the run's folder, and where its inputs lead.
  APPTAINER_BIND=$run$(sed 's/^/,/' "$run/input-paths" 2>/dev/null | tr -d '\n')${APPTAINER_BIND:+,$APPTAINER_BIND}
  export APPTAINER_BIND SINGULARITY_BIND=$APPTAINER_BIND
fi

result=0
for point in "${points[@]}"; do
  code=0
  run_point || result=$((code ? code : 1))
  [[ -z $stopping ]] || break
done
if [[ -e $secrets ]]; then
  echo "$mark" >>"$home/ended"
  (($(sort -u "$home/ended" | wc -l) < job_count)) || rm -f "$secrets"
fi
exit "$result"
