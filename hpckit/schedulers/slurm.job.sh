# shellcheck shell=bash disable=SC2034,SC2154
# Slurm's hooks for the supervisor.

job_id=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}
index=${SLURM_ARRAY_TASK_ID:-0}
host=${SLURMD_NODENAME:-$host}

# Scripts often begin with `cd $SLURM_SUBMIT_DIR`.
on_start() { export SLURM_SUBMIT_DIR=$PWD; }

# A bare SLURM_JOB_ID can stand for a whole array.
slurm_job=$job_id${SLURM_ARRAY_TASK_ID:+_$index}

was_preempted() { scontrol show job "$slurm_job" | grep -qE 'PreemptTime=[0-9]|JobState=PREEMPTED'; }

# With a grace time, Slurm signals the job's steps at once and its batch shell only at the end.
was_preempted_first() { tail -c 65536 "$log" | grep -aq '\*\*\* STEP .* CANCELLED' && was_preempted; }

requeue() {
  scontrol requeue "$slurm_job" || return
  sleep 60 # Slurm's own signal ends this.
}
