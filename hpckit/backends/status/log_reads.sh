# Reads jobs' logs, for log_reads.py. Names count from the folder `steps` of a run.

# enter_steps RUN
enter_steps() {
  check_arguments "$# == 1"
  is_present "$workdir/runs/$1" || refuse 1 "the run's folder is gone: $workdir/runs/$1"
  cd "$workdir/runs/$1/steps" 2>/dev/null || cd "$workdir/runs/$1" || exit
}

# read_log FILE START SIZE: where the piece begins, and the piece. A negative START counts from the end.
read_log() {
  check_arguments "$# == 3"
  local start=$2 size missing=''
  size=$(wc -c 2>/dev/null <"$1") || size=0 missing=' missing'
  ((start >= 0)) || start=$((size + start > 0 ? size + start : 0))
  echo "$start$missing"
  ((size <= start)) || tail -c "+$((start + 1))" "$1" | head -c "$3"
}

# read_ends MARK head|tail SIZE FILE...: with a few processes for all of them. The files' sizes come before and after,
# since only those that haven't grown meanwhile tell where their pieces begin.
read_ends() {
  check_arguments "$# >= 4"
  printf '%s\n' "${@:4}" | xargs wc -c /dev/null
  printf %s "$1"
  printf '%s\n' "${@:4}" | xargs "$2" -c "$3" /dev/null
  printf %s "$1"
  printf '%s\n' "${@:4}" | xargs wc -c /dev/null
  return 0
} 2>/dev/null

((BASH_VERSINFO[0] < 4)) || declare -A open_logs

# follow_log MARK RUN FILE START SIZE KEEP: up to SIZE bytes, MARK, and the position after them; or only MARK if it can't.
# It runs in the session's own shell. With KEEP the file stays open there, so that the next piece takes no process.
follow_log() {
  local LC_ALL=C file=$workdir/runs/$2/steps/$3 fd position='' piece left=$5
  if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 402)) || [[ ! -d /proc/self/fdinfo ]]; then
    printf %s "$1"
    return
  fi
  fd=${open_logs[$2/$3]-}
  [[ -z $fd ]] || read -r _ position <"/proc/self/fdinfo/$fd"
  # Opening it anew makes NFS tell of what has been added.
  if [[ $position != "$4" || ! $file -ef /proc/self/fd/$fd ]] || ! : <"$file"; then
    [[ -z $fd ]] || exec {fd}<&-
    unset "open_logs[$2/$3]"
    { ((${#open_logs[@]} < 900)) && exec {fd}<"$file"; } || { printf %s "$1" && return; }
    open_logs[$2/$3]=$fd
    (($4 == 0)) || dd bs=1 "skip=$4" count=0 <&"$fd"
  fi
  while ((left > 0)); do
    IFS= read -r -d '' -n "$left" -u "$fd" piece || left=0
    printf %s "$piece"
    ((${#piece} >= left)) || printf '\0'
    left=$((left - ${#piece} - 1))
  done
  read -r _ position <"/proc/self/fdinfo/$fd"
  printf %s "$1$position"
  (($6)) || { exec {fd}<&- && unset "open_logs[$2/$3]"; }
} 2>/dev/null
