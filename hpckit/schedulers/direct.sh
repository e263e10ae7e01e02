# shellcheck shell=bash disable=SC2154
# Jobs on a machine without a scheduler. A batch's id is its runner's pid. But processes are recognised
# by the tag in their command line, so a reused pid or a reboot can't make a stranger pass for a job.

# Lines of "PID runner TAG" and "PID supervise TAG INDEX RUNNER_PID".
own_processes() {
  local all
  all=$(ps -ww -U "$UID" -o pid= -o args=) || return
  sed -nE 's#^ *([0-9]+) bash .*/(runner|supervise)\.sh .*/runs/([[:alnum:]]+/submissions/[0-9]+/[0-9]+)#\1 \2 \3#p' <<<"$all"
}

scheduler_submit() {
  local folder=$2 detach=nohup
  shift 2
  ! type -P setsid >/dev/null || detach=setsid
  printf '%s\n' "$@" >"$folder/request" || return
  # The trap keeps the job from ignoring signals, as a background command otherwise does.
  (
    trap - INT QUIT
    exec "$detach" bash "${folder%/*}/runner.sh" "$folder"
  ) </dev/null >>"$folder/runner.log" 2>&1 &
  echo $!
}

scheduler_id() { grep -xE '[0-9]+' | tail -n 1; }

scheduler_find() { own_processes | awk -v tag="$1" '$2 == "runner" && $3 == tag { print $1; exit }'; }

scheduler_test() { cat >/dev/null; }

scheduler_query() {
  local processes pid kind tag index runner reason
  processes=$(own_processes) || return
  echo listed
  while read -r pid kind tag index runner; do
    if [[ $kind == supervise ]]; then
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
