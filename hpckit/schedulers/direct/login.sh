# Jobs on a machine without a scheduler. A batch's id is its runner's pid.

# read_request FLAG...: sets the variables that `Direct.flags` names. `gpus` is -1 for a job that takes what it finds.
read_request() {
  check_arguments "$# == 6"
  max_parallel=${1#max_parallel=} cpus=${2#cpus=} gpus=${3#gpus=}
  model=${4#model=} memory_mib=${5#memory_mib=} nodes=${6#nodes=}
}

# Says what this machine lacks for the request. It leaves the cards that would do in `usable`, and passes on the
# status of `list_cards`.
check_request() {
  local cards count mib status
  if [[ -n $nodes && ! " $nodes " =~ \ (localhost|"$HOSTNAME"|"${HOSTNAME%%.*}")\  ]]; then
    echo "resources.nodelist: the only machine here is $HOSTNAME"
    return 1
  fi
  if ((memory_mib)); then
    mib=$(awk '/^MemTotal:/ { print int($2 / 1024) }' /proc/meminfo 2>/dev/null) || mib=$(($(sysctl -n hw.memsize) >> 20))
    ((memory_mib <= mib)) || { echo "resources.memory: the job asks for $memory_mib MiB, and the machine has $mib" && return 1; }
  fi
  ((gpus > 0)) || return 0
  cards=$(list_cards) || { status=$? && echo "resources.gpus: the machine has no GPU to give, as $cards" && return "$status"; }
  usable=$(usable_cards "$model" <<<"$cards")
  count=$(grep -c . <<<"$usable")
  ((count < gpus)) || return 0
  cards=$(awk -F '|' 'NF { print $6 ($3 ~ /^off/ ? " (" substr($3, 6) ")" : "") }' <<<"$cards" | sort | uniq -c |
    awk '{ $1 = $1 " x"; printf "%s%s", (NR > 1 ? ", " : ""), $0 }')
  echo "resources.gpu$([[ -n $model ]] && echo _type || echo s): the job asks for $gpus${model:+ x $model}," \
    "and the machine has ${cards:-none}"
  return 1
}

# offer FLAG...: "offer SPARE_GPUS LOAD", or else what this machine lacks and then "refused STATUS".
offer() {
  local usable spare=- count
  read_request "$@"
  check_request || { echo "refused $?" && return 1; }
  if ((gpus > 0)); then
    spare=$(($(grep -cF '|idle|' <<<"$usable") - gpus))
    for count in $(waiting_for_gpus | cut -d ' ' -f 2); do spare=$((spare - count)); done
  fi
  echo "offer $spare $(LC_ALL=C awk -v cores="$(getconf _NPROCESSORS_ONLN)" '{ print $1 / cores }' /proc/loadavg 2>/dev/null || echo 0)"
}

# A Mac's host name changes with the network that it is on.
cluster_name() { if [[ $OSTYPE == darwin* ]]; then echo direct:; else echo "direct:${HOSTNAME%%.*}:"; fi; }

has_run() { [[ -d $workdir/runs/$1 ]] || ! echo "it doesn't have the folder of run $1"; }

scheduler_submit() {
  local folder=$2 needs=$3 after=$4 detach=nohup usable
  read_request "${@:5}"
  check_request || return
  ! type -P setsid >/dev/null || detach=setsid
  printf '%s\n' "$needs" "$after" "$max_parallel" "$cpus" "$gpus" "$model" "$memory_mib" "$nodes" >"$folder/request" || return
  # The trap keeps the job from ignoring signals, as a background command otherwise does.
  (
    trap - INT QUIT
    exec "$detach" bash "${folder%/*}/runner.sh" "$folder"
  ) </dev/null >>"$folder/runner.log" 2>&1 &
  echo $!
}

scheduler_id() { grep -xE '[0-9]+' | tail -n 1; }

scheduler_find() { own_processes | awk -v tag="$1" '$2 == "runner" && $3 == tag { print $1; exit }'; }

scheduler_test() {
  cat >/dev/null
  read_request "$@"
  check_request
}

scheduler_query() {
  local processes pid kind tag index runner asking reason
  processes=$(own_processes) || return
  echo listed
  while read -r pid kind tag index runner asking; do
    if [[ $kind == supervise && -z $asking ]]; then
      echo "running $runner $tag $index"
    elif [[ $kind == runner ]]; then
      read -r reason 2>/dev/null <"$workdir/runs/$tag/waiting" || reason=''
      echo "waiting $pid $tag $reason"
    fi
  done <<<"$processes"
}

# A target is a tag, a tag and an index, or a runner's pid.
processes_of() {
  own_processes | awk -v targets="$(printf '%s,' "$@")" '
    BEGIN { split(targets, list, ","); for (n in list) if (list[n] != "") wanted[list[n]] = 1 }
    $3 in wanted || ($3 " " $4) in wanted || ($2 == "runner" ? $1 : $5) in wanted { print $1 }'
}

scheduler_cancel() {
  local target deadline=$((SECONDS + 20)) pids
  # Again and again, since a runner may just be starting another job.
  while pids=$(processes_of "$@") && [[ -n $pids ]]; do
    # shellcheck disable=SC2086
    kill "-$( ((SECONDS < deadline)) && echo TERM || echo KILL)" $pids 2>/dev/null
    sleep 0.2
  done
  # A supervisor that was killed outright has left its job's processes behind.
  for target; do
    [[ $target == *" "* ]] || target+=' [0-9]+'
    end_processes 5 none "${target/ //}"
  done
}
