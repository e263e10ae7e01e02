# Samples what a job uses on this node, for `hpckit why`.

# Sets `cpu_ticks`, of this shell's children that have ended.
read_cpu_ticks() {
  local stat
  cpu_ticks=''
  read -r -a stat <"/proc/$$/stat" && cpu_ticks=$((stat[15] + stat[16]))
} 2>/dev/null

start_sampling() {
  read_cpu_ticks
  cpu_before=$cpu_ticks peak_kib=0 gpu_sum=0 gpu_samples=0 gpu_peak='' next_sample=$((SECONDS + 2)) sample_gap=2
}

# sample GROUP MARK. Often at first, so that a short job is seen; later, once a minute.
sample() {
  local kib cards busy held
  ((SECONDS >= next_sample)) || return 0
  next_sample=$((SECONDS + sample_gap)) sample_gap=$((sample_gap < 60 ? sample_gap + 2 : 60))
  capture kib resident_kib "$@"
  ((kib < peak_kib)) || peak_kib=$kib
  ((gpus)) || return 0
  capture cards sample_gpus
  while IFS=', ' read -r busy held _; do
    [[ ! $busy =~ ^[0-9]+$ ]] || gpu_sum=$((gpu_sum + busy)) gpu_samples=$((gpu_samples + 1))
    [[ ! $held =~ ^[0-9]+$ ]] || gpu_peak=$((held > ${gpu_peak:-0} ? held : ${gpu_peak:-0}))
  done <<<"$cards"
}

resident_kib() {
  ps -o rss= -p "$(job_processes "$@" | paste -s -d , -)" 2>/dev/null | awk '{ sum += $1 } END { print sum + 0 }'
}

sample_gpus() { sample_nvidia || sample_amd; }

# This and `sample_amd` print a line of "BUSY_PERCENT,USED_MIB" for each of the job's cards.
sample_nvidia() {
  [[ ${CUDA_VISIBLE_DEVICES-} != MIG-* ]] || return 0 # The driver keeps no utilization for a MIG device.
  timeout 5 nvidia-smi ${CUDA_VISIBLE_DEVICES:+"--id=$CUDA_VISIBLE_DEVICES"} \
    --query-gpu=utilization.gpu,memory.used --format=csv,noheader,nounits
} 2>/dev/null

sample_amd() {
  local node
  has_amd_gpus || return 0
  for node in $(allotted_amd_cards | cut -d ' ' -f 3); do amd_figures "$node"; done
}

# The cards that are this job's own, or none if that can't be told: the node's others may be busy with other jobs.
allotted_amd_cards() {
  local list=${ROCR_VISIBLE_DEVICES-${HIP_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES-}}} cards count=$gpus
  cards=$(amd_cards)
  if [[ -n $list${ROCR_VISIBLE_DEVICES+set} ]]; then
    cards=$(pick_amd_cards "$list" <<<"$cards") count=$(awk -F , '{ print NF }' <<<"$list")
  fi
  (($(grep -c . <<<"$cards") != count)) || echo "$cards"
}

report_samples() {
  local cpu='' busy=''
  read_cpu_ticks
  [[ -z $cpu_before ]] || cpu=$((cpu_ticks - cpu_before))
  [[ -z $cpu ]] || if ((cpu < 50)); then cpu=0; else cpu=$((cpu / $(getconf CLK_TCK))); fi
  ((gpu_samples == 0)) || busy=$((gpu_sum / gpu_samples))
  echo "hpckit: point $1 used cpu=$cpu memory=$((peak_kib / 1024)) gpu=$busy gpu_memory=$gpu_peak"
}
