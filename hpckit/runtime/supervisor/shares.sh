# Confines this process to a share of its job: for a lane of a packed job, and for a run inside an allocation.

# pick_entries LIST PLACE...: sets `picked` to those of a comma-separated list. It fails if the list is too short.
pick_entries() {
  local entries place
  IFS=, read -r -a entries <<<"$1"
  picked=''
  for place in "${@:2}"; do
    [[ -n ${entries[place]-} ]] || return
    picked+=${picked:+,}${entries[place]}
  done
}

# show_gpus PLACE...: programs are to see only these of the job's GPUs, counted from 0. It fails if the job has fewer.
show_gpus() {
  local name picked is_listed=''
  if has_amd_gpus && { (($# == 0)) || [[ -n ${ROCR_VISIBLE_DEVICES-} ]]; }; then
    pick_entries "${ROCR_VISIBLE_DEVICES-}" "$@" && show_amd_cards "$picked"
    return
  fi
  for name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL; do
    [[ -n ${!name+set} ]] || continue
    pick_entries "${!name}" "$@" || return
    export "$name=$picked"
    is_listed=1
  done
  # A site that hands out whole nodes may list none.
  [[ -n $is_listed && -n ${CUDA_VISIBLE_DEVICES+set}${HIP_VISIBLE_DEVICES+set} ]] && return
  picked=$*
  export CUDA_VISIBLE_DEVICES=${picked// /,}
}

# Prints the CPUs that this process may use, a line each, with the threads of one core next to each other.
allowed_cpus() {
  local span cpu first
  for span in $(sed -n 's/^Cpus_allowed_list:[[:space:]]*//p' "/proc/$$/status" | tr , ' '); do
    for ((cpu = ${span%-*}; cpu <= ${span#*-}; cpu++)); do
      IFS=,- read -r first _ <"/sys/devices/system/cpu/cpu$cpu/topology/thread_siblings_list" || first=$cpu
      echo "$first $cpu"
    done
  done | sort -n -k 1,1 -k 2,2 | cut -d ' ' -f 2
} 2>/dev/null

# take_cpus PLACE COUNT LEAST: keeps to one of COUNT equal parts of the CPUs, if a part has at least LEAST.
take_cpus() {
  local cpus size
  unset HPCKIT_CPUS
  type -P taskset >/dev/null || return 0
  read -r -d '' -a cpus < <(allowed_cpus)
  size=$((${#cpus[@]} / $2))
  ((size >= $3)) || return 0
  HPCKIT_CPUS=${cpus[*]:$1 * size:size}
  export HPCKIT_CPUS=${HPCKIT_CPUS// /,} # For MPI's ranks, which mpirun unbinds.
  taskset -cp "$HPCKIT_CPUS" $$ >/dev/null
}
