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
  sampling_began=$SECONDS most_ticks=0 lull_starts=() lull_samples=()
}

# sample GROUP MARK. Often at first, so that a short job is seen; later, once a minute.
sample() {
  local figures kib ticks lulls=''
  ((SECONDS >= next_sample)) || return 0
  next_sample=$((SECONDS + sample_gap)) sample_gap=$((sample_gap < 60 ? sample_gap + 2 : 60))
  capture figures sample_processes "$@"
  read -r kib ticks <<<"$figures"
  ((kib < peak_kib)) || peak_kib=$kib
  read_cpu_ticks
  ticks=$((ticks + cpu_ticks - cpu_before))
  ((ticks < most_ticks)) || most_ticks=$ticks # A rank that has ended takes its time with it.
  ((!gpus)) || add_gpu_samples
  ((SECONDS - sampling_began < 5)) || publish_samples # A quick point is spared the file.
}

# Prints their resident KiB, and the CPU ticks of them and of their children that have ended.
sample_processes() {
  local pids pid stat fields ticks=0
  pids=$(job_processes "$@" | paste -s -d , -)
  for pid in ${pids//,/ }; do
    read -r stat <"/proc/$pid/stat" || continue
    read -r -a fields <<<"${stat##*) }" # A program's name may have spaces.
    ticks=$((ticks + fields[11] + fields[12] + fields[13] + fields[14]))
  done
  echo "$(ps -o rss= -p "$pids" | awk '{ sum += $1 } END { print sum + 0 }') $ticks"
} 2>/dev/null

# Sets `lulls`: for each card, the seconds and the samples for which it has read 0% without a break.
add_gpu_samples() {
  local cards busy held card=0
  capture cards sample_gpus
  while IFS=', ' read -r busy held _; do
    [[ ! $busy =~ ^[0-9]+$ ]] || gpu_sum=$((gpu_sum + busy)) gpu_samples=$((gpu_samples + 1))
    [[ ! $held =~ ^[0-9]+$ ]] || gpu_peak=$((held > ${gpu_peak:-0} ? held : ${gpu_peak:-0}))
    if [[ $busy == 0 ]]; then lull_samples[card]=$((lull_samples[card] + 1)); else lull_samples[card]=0; fi
    ((lull_samples[card] > 1)) || lull_starts[card]=$SECONDS
    lulls+=$((SECONDS - lull_starts[card])):${lull_samples[card]}, card=$((card + 1))
  done <<<"$cards"
  lull_samples=("${lull_samples[@]:0:card}") # A card that gave no reading may have been busy.
}

# It writes over the last line and doesn't empty the file first, so that a reader always finds one.
publish_samples() {
  local cpu='' busy=''
  [[ -n ${ticks_per_second-} ]] || capture ticks_per_second getconf CLK_TCK
  [[ -z $cpu_before || -z $ticks_per_second ]] || cpu=$((most_ticks / ticks_per_second))
  ((gpu_samples == 0)) || busy=$((gpu_sum / gpu_samples))
  samples_file=${state%.*}.use
  echo "attempt=$attempt seconds=$((SECONDS - sampling_began)) cpu=$cpu memory=$((peak_kib / 1024))" \
    "gpu=$busy gpu_memory=$gpu_peak idle=$lulls;" 1<>"$samples_file" || :
} 2>/dev/null

stop_sampling() {
  [[ -z ${samples_file-} ]] || rm -f "$samples_file"
  samples_file=''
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
