# runner.sh BATCH_FOLDER: starts a batch's jobs on this machine, as their turns come.

folder=$1 workdir=${1%/runs/*}
{ read -r needs; read -r after; read -r max_parallel; read -r cpus; read -r gpus; read -r model; } <"$folder/request"

# Without a throttle, as many jobs run at once as there are GPUs for, or else cores.
((max_parallel)) || max_parallel=$((gpus > 0 ? 1000 : $(getconf _NPROCESSORS_ONLN) / cpus))
((max_parallel)) || max_parallel=1
((gpus != 0)) || export CUDA_VISIBLE_DEVICES=''
# To HIP an empty list hides nothing. Ray refuses to start with the first of these alone.
if ((gpus == 0)) && has_amd_gpus; then export ROCR_VISIBLE_DEVICES='' HIP_VISIBLE_DEVICES=''; fi

# waits_for CODE: replies.py puts it into words.
waits_for() { echo "$1" >"$folder/waiting"; }

# One that was only just started still shows the command line of its parent.
is_runner() { [[ $(ps -ww -p "$1" -o args=) =~ /runner\.sh\ |_hpckit ]]; }

# show_cards CHOSEN ALL: makes the chosen ones of the listed cards the only ones that programs see.
show_cards() {
  local field=1
  if [[ $1 == *"|AMD-"* ]]; then
    show_amd_cards "$(cut -d '|' -f 1 <<<"$1" | paste -sd , -)"
    return
  fi
  # CUDA numbers the fastest card first unless told otherwise, and skips one that has dropped out.
  awk -F '|' '$1 != NR - 1 { exit 1 }' <<<"$2" || field=2
  CUDA_VISIBLE_DEVICES=$(cut -d '|' -f "$field" <<<"$1" | paste -sd , -)
  export CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES
}

# start SCRIPT INDEX [CLAIM CHOSEN ALL]
start() {
  (
    trap - INT QUIT
    (($# == 2)) || show_cards "$4" "$5"
    exec bash "${folder%/*}/$1" "$folder" "$2" $$ "${@:3:1}"
  ) </dev/null >>"$folder/$2.out" 2>&1 &
}

# first_idle COUNT MODEL: picks from the listed cards.
first_idle() { usable_cards "$2" | grep -F '|idle|' | head -n "$1"; }

# Takes from `spare` the cards that jobs ahead in the line want, even if those are not yet enough for them.
leave_for_earlier_jobs() {
  local tag count kind theirs
  while read -r tag count kind; do
    [[ $workdir/runs/$tag/in-line -ot $folder/in-line ]] || continue
    theirs=$(first_idle "$count" "$kind" <<<"$spare")
    [[ -n $theirs ]] || continue
    spare=$(grep -vxF "$theirs" <<<"$spare")
    obstacle=" @behind ${tag%%/*}"
  done < <(waiting_for_gpus)
}

try_on_gpus() {
  local index=$1 cards spare chosen uuids job=${folder##*/runs/}
  cards=$(list_cards) || { obstacle=" @error $cards" && return 1; }
  obstacle='' spare=$cards
  leave_for_earlier_jobs
  chosen=$(first_idle "$gpus" "$model" <<<"$spare")
  (($(grep -c . <<<"$chosen") == gpus)) || return 1
  uuids=$(cut -d '|' -f 2 <<<"$chosen" | paste -sd , -)
  start claim.sh "$index" "hpckit-claim=$job/$index:$uuids" "$chosen" "$cards"
  until [[ -e $folder/$index.claimed ]]; do
    kill -0 $! 2>/dev/null || { wait $!; return $(($? == 75)); }
    sleep 0.05
  done
  rm -f "$folder/$index.claimed"
}

# A job that was cancelled, or that needs a step that failed, must not hold up the line.
is_wanted() {
  bash "${folder%/*}/supervise.sh" "$folder" "$1" $$ asking </dev/null >>"$folder/$1.out" 2>&1
  (($? == 76))
}

start_on_gpus() {
  local tries=0 obstacle=''
  waits_for "@gpus $gpus $model"
  echo "$gpus $model" >"$folder/in-line"
  until try_on_gpus "$1" || ! is_wanted "$1"; do
    waits_for "@gpus $gpus $model$obstacle"
    # At random, so that rivals don't meet again; and less often as the wait grows.
    sleep "$((tries++ < 80 ? tries / 10 : 8)).$((RANDOM % 10))"
  done
  rm -f "$folder/in-line"
  waits_for @turn
}

# Whether they completed is for the supervisor to find out.
waits_for @needs
for runner in ${needs//,/ } ${after//,/ }; do
  while is_runner "$runner"; do sleep 0.5; done
done

waits_for @turn
while read -r index _; do
  while (($(jobs -pr | wc -l) >= max_parallel)); do sleep 0.2; done
  if ((gpus > 0)); then start_on_gpus "$index"; else start supervise.sh "$index"; fi
done <"$folder/slots"
wait
