# shellcheck shell=bash disable=SC2034,SC2154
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
  trap 'cut=timeout' USR2
}

requeue() {
  local job=$job_id
  ((index == 0)) || job+="[$index]"
  # LSF's own signal may end brequeue itself, and in any case ends the sleep.
  PATH=$PATH${LSF_BINDIR:+:$LSF_BINDIR} brequeue "$job" || return
  [[ -n $stopping ]] || sleep 120
}
