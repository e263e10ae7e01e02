# Slurm's hooks for the supervisor.

job_id=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}
index=${SLURM_ARRAY_TASK_ID:-0}
host=${SLURMD_NODENAME:-$host}
id_variable=SLURM_JOB_ID has_signal_hooks=1
task=${SLURM_ARRAY_TASK_ID:-4294967294} # That is Slurm's %a outside an array.
pattern_values=(A "$job_id" a "$task" b "$((task % 10))" j "$SLURM_JOB_ID" J "$SLURM_JOB_ID" N "$host" n 0 t 0 s batch
  r "${SLURM_RESTART_COUNT:-0}" u "${SLURM_JOB_USER-}" x "${SLURM_JOB_NAME-}")

# After sbatch --export=NONE, which some sites add, srun would keep the job's own variables from its ranks.
export HPCKIT_EXPORT_ENV=${SLURM_EXPORT_ENV-} SLURM_EXPORT_ENV=ALL # A batch script gets the first back.

# Scripts often begin with `cd $SLURM_SUBMIT_DIR`.
on_start() {
  export SLURM_SUBMIT_DIR=$PWD
  ((is_script)) || return 0
  # srun takes this for its own -o, and it has hpckit's mode in it.
  if [[ $stdout_mode == site ]]; then unset SLURM_OPEN_MODE; else export SLURM_OPEN_MODE=${stdout_mode:0:1}; fi
}

# One answer serves a batch.
site_appends() {
  local answer
  answer=$(cat "$batch/appends" 2>/dev/null)
  if [[ -z $answer ]]; then
    answer=$(within 10 scontrol show config </dev/null | sed -n 's/^JobFileAppend *= *//p')
    echo "$answer" >"$batch/appends"
  fi
  [[ $answer =~ ^(1|[Yy]es)$ ]]
}

on_each_node() {
  local nodes=${SLURM_JOB_NUM_NODES:-1}
  ((nodes == 1)) || within 120 srun --overlap --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 --mpi=none --chdir=/ "$@"
}

# A step inherits the job's GPUs for each task, which would leave its one task on a node only one point's.
on_all_nodes() {
  local options=(--nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 --whole --cpu-bind=none --mpi=none)
  [[ -z ${SLURM_GPUS_PER_TASK-} && ${SLURM_TRES_PER_TASK-} != *gpu* ]] || options+=("--gpus-per-node=$((gpus * lanes_per_node))")
  unset SLURM_GPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_CPUS_PER_TASK
  # Otherwise a site's settings may end the other nodes' points once one node is through.
  exec srun "${options[@]}" --kill-on-bad-exit=0 --wait=0 --export=ALL --chdir=/ "$@"
}

# PyTorch Lightning takes SLURM_NTASKS for its number of ranks, and mpirun reads its hosts and slots from these.
narrow_job() {
  local hosts=$host
  if ((share_nodes > 1)); then
    hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n "$share_nodes" | paste -sd , -)
  fi
  unset "${!SLURM_STEP@}" SLURM_{CPUS,GPUS,TRES}_PER_TASK SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_GTIDS
  export SLURM_NODELIST=$hosts SLURM_JOB_NODELIST=$hosts SLURM_NNODES=$share_nodes SLURM_JOB_NUM_NODES=$share_nodes
  export SLURM_NTASKS=$share_tasks SLURM_NPROCS=$share_tasks SLURM_NTASKS_PER_NODE=$share_node_tasks
  export SLURM_TASKS_PER_NODE="$share_node_tasks(x$share_nodes)" SLURM_PROCID=0 SLURM_NODEID=0 SLURM_LOCALID=0
  [[ -z $share_task_cpus ]] || export SLURM_CPUS_PER_TASK=$share_task_cpus
  [[ -z $share_task_cpus ]] || export SLURM_CPUS_ON_NODE=$((share_node_tasks * share_task_cpus))
  [[ -n $share_task_cpus || -z $role ]] || export SLURM_CPUS_ON_NODE=$((SLURM_CPUS_ON_NODE / lanes_per_node))
  [[ -z ${SLURM_GPUS_ON_NODE-} ]] || export SLURM_GPUS_ON_NODE=$gpus
}

become_element() {
  export SLURM_ARRAY_JOB_ID=$job_id SLURM_ARRAY_TASK_ID=$index
  pattern_values+=(a "$index" b "$((index % 10))")
}

# A bare SLURM_JOB_ID can stand for a whole array.
slurm_job=$job_id${SLURM_ARRAY_TASK_ID:+_$index}
[[ -z ${HPCKIT_SHARE-} ]] || slurm_job=$SLURM_JOB_ID

time_left() {
  local left
  left=$(within 10 squeue --noheader --all --jobs="$slurm_job" --format=%L | tail -n 1)
  if [[ $left == UNLIMITED ]]; then echo unlimited; else seconds_in "$left"; fi
}

job_is_ending() {
  case $(within 10 squeue --noheader --all --states=all --jobs="$slurm_job" --format='@state %T' </dev/null | sed -n 's/.*@state //p') in
    '') ;;
    *RUNNING* | *SIGNALING* | *SUSPENDED* | *STOPPED* | *RESIZING*) echo no ;;
    *) echo yes ;;
  esac
}

# With cgroups, the TERM of a job's end goes to its first process alone, as that of --signal=B:TERM does.
judge_signal() {
  local answer
  [[ $1 == TERM ]] || return 0
  if [[ $2 == all ]] || is_cancelled; then
    stopping=1
  else
    capture answer job_is_ending
    case $answer in
      yes) stopping=1 ;;
      no) ;;
      *) [[ $warning_signal == TERM ]] || stopping=1 ;;
    esac
  fi
  [[ $warning_signal != TERM ]] || warning_signal='' # It comes once.
}

kill_notice() { grep -aF "*** JOB $SLURM_JOB_ID ON " | tail -n 1; }

# From the step's own cgroup, v2 or v1. Slurm reads the same count, but tells of it only once the job is over.
memory_files=()
while IFS=: read -r _ _ path; do
  [[ $path != */step_* ]] || memory_files+=("/sys/fs/cgroup$path/memory.events" "/sys/fs/cgroup/memory$path/memory.oom_control")
done 2>/dev/null </proc/self/cgroup

count_oom_kills() {
  local file name value
  oom_kills=0
  for file in "${memory_files[@]}"; do
    [[ ! -r $file ]] || while read -r name value; do [[ $name != oom_kill ]] || oom_kills=$value; done <"$file"
  done
}

# After such a kill Slurm ends the job as OUT_OF_MEMORY whatever its status, and would cancel the steps that need it.
# So they wait only for its end. Their own supervisors check the verdicts.
on_success() {
  local id conditions folder
  count_oom_kills && ((oom_kills)) || return 0
  within 10 squeue --noheader --all --user="$UID" --states=PENDING --format='%F %E %Z' | sort -u |
    while read -r id conditions folder; do
      conditions=$(echo "$conditions," | sed -E 's/(_\*)?\([a-z]*\)//g')
      [[ $folder == */runs/*/submissions/* && $conditions == *"afterok:$job_id,"* ]] || continue
      conditions=${conditions/afterok:$job_id,/afterany:$job_id,}
      within 10 scontrol update "JobId=$id" "Dependency=${conditions%,}" </dev/null
    done
}

was_preempted() { scontrol show job "$slurm_job" | grep -qE 'PreemptTime=[0-9]|JobState=PREEMPTED'; }

# With a grace time, Slurm signals the job's steps at once and its batch shell only at the end.
was_preempted_first() { [[ -s $log ]] && tail -c 65536 "$log" | grep -aq '\*\*\* STEP .* CANCELLED' && was_preempted; }

requeue() {
  scontrol requeue "$slurm_job" || return
  sleep 60 # Slurm's own signal ends this.
}
