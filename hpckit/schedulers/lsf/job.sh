# LSF's hooks for the supervisor.

job_id=$LSB_JOBID
index=${LSB_JOBINDEX:-0}
[[ -z ${LSB_MCPU_HOSTS-} ]] || read -r host _ <<<"$LSB_MCPU_HOSTS"
host=${HPCKIT_LSF_HOST:-$host}
unset LSB_NTRIES # It was meant for bsub alone.
id_variable=LSB_JOBID has_signal_hooks=1 pattern_values=(J "$job_id" I "$index")

# This saves `scheduler_query` from asking bhist about the job.
trap '(($?)) || echo "$index" >>"$batch/succeeded"' EXIT

on_start() {
  export LS_SUBCWD=$PWD # Scripts often begin with `cd $LS_SUBCWD`.
  # At the time limit every process gets this signal. The command dies of it, which is no cause for a retry.
  ((passes_signals)) || trap 'ended_by=timeout' USR2
  ((is_script)) || return 0
  # With the tag in its name, a job that the script submits as $LSB_JOBNAME would pass for this one.
  export LSB_JOBNAME=$job_name${lsf_job#"$job_id"}
  export_file_name LSB_OUTPUTFILE "$stdout_pattern"
  [[ $stderr_pattern == "$stdout_pattern" ]] || export_file_name LSB_ERRORFILE "$stderr_pattern"
}

on_all_nodes() {
  local name
  trap : USR1 USR2 TERM INT # LSF signals the tasks itself.
  for name in $(echo "$LSB_MCPU_HOSTS" | xargs -n 2 | cut -d ' ' -f 1); do
    PATH=$PATH${LSF_BINDIR:+:$LSF_BINDIR} blaunch -z "$name" -no-shell env "HPCKIT_LSF_HOST=$name" HPCKIT_ROLE=node "$@" &
  done
  while [[ -n $(jobs -pr) ]]; do wait; done
}

narrow_job() {
  local slots=$((share_node_tasks * ${share_task_cpus:-1})) name own_hosts=$host slot hosts='' pairs=''
  ((share_nodes == 1)) || own_hosts=$(echo "$LSB_MCPU_HOSTS" | xargs -n 2 | cut -d ' ' -f 1 | head -n "$share_nodes")
  for name in $own_hosts; do
    pairs+="$name $slots "
    for ((slot = 0; slot < slots; slot++)); do hosts+="$name "; done
  done
  export LSB_MCPU_HOSTS=$pairs LSB_HOSTS=${hosts% } LSB_DJOB_NUMPROC=$((slots * share_nodes))
  unset HPCKIT_LSF_HOST
}

become_element() { export LSB_JOBINDEX=$index && pattern_values+=(I "$index"); }

export_file_name() { [[ -z $2 ]] || { expand_pattern "$2" "${pattern_values[@]}" && export "$1=$expanded"; }; }

# LSF lists a job as RUN until its last process has gone, so only the clock tells a warning from an end.
judge_signal() {
  local left
  [[ $1 =~ ^(INT|TERM|USR2)$ ]] || return 0
  capture left time_left 2>/dev/null </dev/null
  if [[ $1 == "$warning_signal" ]] && ! is_cancelled && ((${left:-1} > 0 && ${left:-1} <= warning_seconds + 60)); then
    warning_signal='' # It comes once.
  elif [[ $1 != USR2 ]]; then
    stopping=1
  elif ((${left:-0} <= 60)); then
    warned=1
  fi
}

lsf_job=$job_id
((index == 0)) || [[ -n ${HPCKIT_SHARE-} ]] || lsf_job+="[$index]"

# bjobs gives `16038 second(s)|1440.0`, perhaps with /HOST after the minutes; or, at some sites, `04:27:18|24:00:00`.
time_left() {
  local ran allowed
  IFS='|' read -r ran allowed < <(PATH=$PATH${LSF_BINDIR:+:$LSF_BINDIR} LSB_NTRIES=1 \
    within 10 bjobs -noheader -o "run_time runtimelimit delimiter='|'" "$lsf_job" | tail -n 1)
  allowed=${allowed%%/*}
  if [[ $ran =~ ^[0-9]+\ second && $allowed =~ ^[0-9]+\.[0-9]$ ]]; then
    echo $((10#${allowed/./} * 6 - ${ran%% *}))
  elif ran=$(seconds_in "$ran") && allowed=$(seconds_in "$allowed"); then
    echo $((allowed - ran))
  fi
}

requeue() {
  # LSF's own signal may end brequeue itself, and in any case ends the sleep.
  PATH=$PATH${LSF_BINDIR:+:$LSF_BINDIR} brequeue "$lsf_job" || return
  [[ -n $stopping ]] || sleep 120
}
