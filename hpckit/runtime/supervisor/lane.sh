# A lane of a packed job: a supervisor with a share of one node, which takes the next point whenever it is free.
#
# It takes a point by making the file of that name in `turns`, which only one lane can do.

# become_lane PLACE: among this node's lanes.
become_lane() {
  local place places=()
  for ((place = $1 * gpus; place < ($1 + 1) * gpus; place++)); do places+=("$place"); done
  if ((gpus)) && ! show_gpus "${places[@]}"; then
    echo "hpckit: the job has too few GPUs on $host for $lanes_per_node points: ${CUDA_VISIBLE_DEVICES-}" >&2
    exit 1
  fi
  take_cpus "$1" "$lanes_per_node" "$((share_node_tasks * ${share_task_cpus:-1}))"
  narrow_job
  # Only the job's first supervisor may queue it again, once all lanes have ended.
  may_requeue() { has_requeue_left; }
  requeue() { : >>"$turns/late"; }
  was_preempted_first() { return 1; }
}

# Fails if another lane has the point.
take_turn() {
  local status
  [[ ! -e $turns/$point ]] || return
  set -C
  : >"$turns/$point"
  status=$?
  set +C
  return "$status"
} 2>/dev/null

# A point that started now would be warned at once, or killed.
is_too_late() { [[ -n $time_is_up ]] || { ((limit)) && ends_within "$notice"; }; }

has_requeue_left() {
  local starts=0 _
  [[ -e $turns/counted ]] || return
  while read -r _; do starts=$((starts + 1)); done <"$batch/$index.starts"
  ((starts <= max_requeues))
}
