# LSF's hooks for the supervisor.

job_id=$LSB_JOBID
index=${LSB_JOBINDEX:-0}
[[ -z ${LSB_MCPU_HOSTS-} ]] || read -r host _ <<<"$LSB_MCPU_HOSTS"
unset LSB_NTRIES # It was meant for bsub alone.

# This saves `scheduler_query` from asking bhist about the job.
trap '(($?)) || echo "$index" >>"$batch/succeeded"' EXIT

on_start() {
  export LS_SUBCWD=$PWD # Scripts often begin with `cd $LS_SUBCWD`.
  # At the time limit every process gets this signal. The command dies of it, which is no cause for a retry.
  trap 'ended_by=timeout' USR2
}

lsf_job=$job_id
((index == 0)) || lsf_job+="[$index]"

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
