# What runs in an allocation's job: it starts the runs that are submitted into it, and ends once nothing has used it.
#
# A batch waits as an empty file TIME.RUN.SUBMISSION.BATCH in the inbox, its *ticket*, which stays until its jobs have
# ended. So removing the inbox succeeds only while there is no work, and no ticket can arrive afterwards.
# The batch's folder has its `request`, from backends/host/inside.sh.

hold_allocation() {
  local inbox=$home/inbox closing='' idle_since=$SECONDS next_look=0 shell_pid status=0 place
  local tickets=() done_slots=() busy=() seen=' ' free_gpus=() free_cpus=$held_cpus free_mib=$held_mib
  local pids=() job_tickets=() job_gpus=() job_cpus=() job_mib=() job_indices=()
  for ((place = 0; place < gpus; place++)); do free_gpus+=("$place"); done
  mkdir -p "$inbox" || exit
  set -m # Each gets a process group of its own.
  (become_script) & # Its environment is the one that `hpckit shell` finds.
  shell_pid=$!
  set +m
  trap 'closing=1' TERM INT HUP
  trap : USR1 USR2
  while [[ -z $closing ]]; do
    kill -0 "$shell_pid" 2>/dev/null || { wait "$shell_pid"; status=$? && break; }
    collect_tickets
    reap_jobs
    start_jobs
    if ((${#tickets[@]})) || has_guests; then
      idle_since=$SECONDS
    elif ((SECONDS - idle_since > idle_seconds)) && { next_look=0 && ! has_guests; } && close_inbox; then
      echo "hpckit: nothing has used this allocation for $idle_text, so it ends"
      break
    fi
    if ((SECONDS - idle_since < 600)); then sleep 0.05; else sleep 0.5; fi
  done
  kill -TERM -- "-$shell_pid" "${pids[@]}" 2>/dev/null
  for place in "${pids[@]}" "$shell_pid"; do
    while kill -0 "$place" 2>/dev/null; do sleep 0.1; done
  done
  [[ -z $closing ]] || status=143
  exit "$status"
}

close_inbox() { rmdir "$inbox" 2>/dev/null || [[ ! -e $inbox ]]; }

# Whether `hpckit shell` has entered it. The answer lasts a while, since it takes a search of the node's processes.
has_guests() {
  ((SECONDS >= next_look)) || return
  next_look=$((SECONDS + (idle_seconds < 60 ? 1 : 10)))
  printf '%s\0' /proc/[0-9]*/environ | xargs -0 grep -slzxF "HPCKIT_ENTERED=HPCKIT_TASK=$mark" | grep -q .
}

collect_tickets() {
  local path
  for path in "$inbox"/[0-9]*; do
    [[ -e $path && $seen != *" ${path##*/} "* ]] || continue
    seen+="${path##*/} "
    ticket_count=$((${ticket_count:-0} + 1))
    tickets[ticket_count]=${path##*/} done_slots[ticket_count]=0 busy[ticket_count]=0
  done
}

# read_request NUMBER: sets `folder`, and the variables of that ticket's request.
read_request() {
  local name=${tickets[$1]#*.} rest
  rest=${name#*.}
  folder=${run%/*}/${name%%.*}/submissions/${rest%.*}/${rest#*.}
  { read -r want_gpus want_cpus want_mib most_at_once && read -r -a awaited && read -r -a indices; } 2>/dev/null <"$folder/request"
}

drop_ticket() {
  rm -f "$inbox/${tickets[$1]}"
  unset "tickets[$1]"
}

# Whether all of the batch is cancelled. Where only a part is, its supervisor finds that out.
is_withdrawn() {
  local line home=${folder%/*}
  [[ -e ${home%/submissions/*}/cancelled ]] || return
  while read -r line; do [[ $line != "${home##*/} *" ]] || return 0; done <"${home%/submissions/*}/cancelled"
  return 1
}

is_awaiting() {
  local name
  for name in "${awaited[@]}"; do [[ " ${tickets[*]} " != *".$name "* ]] || return 0; done
  return 1
}

# In the order of their tickets. A later job passes an earlier one only if it needs nothing of which that one is short.
start_jobs() {
  local number folder want_gpus want_cpus want_mib most_at_once awaited indices short=''
  [[ ${tickets[*]} != "${settled-}" ]] || ((SECONDS > ${settled_at:-0})) || return 0
  for number in "${!tickets[@]}"; do
    if ! read_request "$number" || is_withdrawn || ((done_slots[number] == ${#indices[@]})); then
      ((busy[number])) || drop_ticket "$number"
      continue
    fi
    ! is_awaiting || continue
    while ((done_slots[number] < ${#indices[@]} && (most_at_once == 0 || busy[number] < most_at_once))); do
      ((want_gpus <= ${#free_gpus[@]})) || short+=g
      ((want_cpus <= free_cpus)) || short+=c
      ((want_mib <= free_mib)) || short+=m
      [[ ($want_gpus == 0 || $short != *g*) && ($want_cpus == 0 || $short != *c*) && ($want_mib == 0 || $short != *m*) ]] || break
      start_job "$number" "${indices[done_slots[number]]}"
    done
  done
  settled=${tickets[*]} settled_at=$SECONDS
}

# start_job NUMBER INDEX
start_job() {
  local own_gpus=${free_gpus[*]:0:want_gpus}
  set -m
  (
    unset HPCKIT_RUN_CHDIR
    read_clock now
    export HPCKIT_WAITED=$((now - ${tickets[$1]%%.*}))
    export HPCKIT_SHARE="$((limit ? limit - SECONDS : 0)) $gpus $own_gpus"
    exec bash -p "${folder%/*}/supervise.sh" "$folder" "$2" "$job_id"
  ) </dev/null >>"$folder/$2.out" 2>&1 &
  set +m
  pids[$!]=$! job_tickets[$!]=$1 job_indices[$!]=$2 job_gpus[$!]=$own_gpus job_cpus[$!]=$want_cpus job_mib[$!]=$want_mib
  free_gpus=("${free_gpus[@]:want_gpus}") free_cpus=$((free_cpus - want_cpus)) free_mib=$((free_mib - want_mib))
  done_slots[$1]=$((done_slots[$1] + 1)) busy[$1]=$((busy[$1] + 1))
}

reap_jobs() {
  local pid place folder want_gpus want_cpus want_mib most_at_once awaited indices
  for pid in "${pids[@]}"; do
    ! kill -0 "$pid" 2>/dev/null || continue
    wait "$pid"
    if (($? > 128)) && [[ -z $closing ]] && read_request "${job_tickets[pid]}"; then
      sleep 1 # The scheduler's signal may have reached it before it reaches this process.
      [[ -n $closing ]] || bash -p "${folder%/*}/supervise.sh" "$folder" "${job_indices[pid]}" "$job_id" lost </dev/null
    fi
    for place in ${job_gpus[pid]}; do free_gpus+=("$place"); done
    free_cpus=$((free_cpus + job_cpus[pid])) free_mib=$((free_mib + job_mib[pid]))
    busy[job_tickets[pid]]=$((busy[job_tickets[pid]] - 1)) settled=''
    unset "pids[pid]"
  done
}
