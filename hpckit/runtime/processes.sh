# Finds and ends a job's processes: those in its group, and those that left it but still carry its mark.

# marked_processes MARK: MARK is a regex for the value of HPCKIT_TASK, to which a packed job adds each point's number.
# A stranger that reuses a pid has none.
marked_processes() {
  [[ ! -d /proc/self ]] ||
    printf '%s\n' /proc/[0-9]*/environ | xargs grep -slzxE "HPCKIT_TASK=$1(/[0-9]+)?" | without_other_jobs | cut -d / -f 3
}

# A job that this one has submitted inherits the mark, and may run on the same node.
without_other_jobs() {
  [[ -n ${id_variable-} ]] || { cat && return; }
  xargs grep -saHzE "^(HPCKIT_TASK|$id_variable)=" /dev/null | tr '\0' '\n' | awk -F '[:=]' -v name="$id_variable" -v own="${!id_variable}" '
    { found[$1] } $2 == name && $3 != own { other[$1] } END { for (file in found) if (!(file in other)) print file }'
}

group_processes() { ps -A -o pid= -o pgid= -o stat= | awk -v group="$1" '$2 == group && $3 !~ /^Z/ { print $1 }'; }

# job_processes GROUP MARK
job_processes() {
  {
    group_processes "$1"
    marked_processes "$2"
  } 2>/dev/null | sort -u
}

# signal_processes SIGNAL GROUP MARK
signal_processes() {
  local pid
  for pid in $(job_processes "$2" "$3"); do kill "-$1" "$pid" 2>/dev/null; done
  return 0
}

# signal_daemons SIGNAL GROUP MARK: those that have left the group and lost their parent. A scheduler that
# tracks processes by descent doesn't see them.
signal_daemons() {
  local pid parent group
  for pid in $(marked_processes "$3"); do
    read -r parent group < <(ps -o ppid= -o pgid= -p "$pid")
    [[ $parent != 1 || $group == "$2" ]] || kill "-$1" "$pid" 2>/dev/null
  done
}

# await_processes SECONDS GROUP MARK: give them that long to end, and kill what is left.
await_processes() {
  local deadline=$((SECONDS + $1)) _
  while [[ -n $(job_processes "$2" "$3") ]]; do
    if ((SECONDS >= deadline)); then
      for _ in 1 2 3; do signal_processes KILL "$2" "$3"; done # They may be forking.
      return
    fi
    sleep 0.2
  done
}

# kill_later SECONDS GROUP MARK [PID]: kill those of the present processes that last that long, and outlast PID, even if
# this shell is killed first. A scheduler that tracks processes by descent has lost them by then.
kill_later() {
  local left deadline=$((SECONDS + $1))
  left=$(job_processes "$2" "$3")
  [[ -z $left ]] || (
    while left=$(job_processes "$2" "$3" | grep -xF "$left"); do
      ((SECONDS < deadline)) || kill -0 "${4:-none}" || xargs kill -KILL <<<"$left"
      sleep 1
    done </dev/null >/dev/null 2>&1 &
  )
}

end_processes() {
  [[ -n $(job_processes "$2" "$3") ]] || return 0
  signal_processes TERM "$2" "$3"
  await_processes "$@"
}

# signal_programs SIGNAL PID: signal PID or, if it is a shell, the programs that it is waiting for. A shell gets it
# only if it has a trap for it, and then first, so that it doesn't take their end for a failure.
signal_programs() {
  local kind pid
  ps -A -o pid= -o ppid= -o comm= | awk -v root="$2" '
    { parent[$1] = $2; name = $3; sub(/.*\//, "", name) }
    name ~ /^(bash|zsh|sh|dash|time|xvfb-run|starter.*|Apptainer.*)$/ || name ~ /\.sh$/ { is_wrapper[$1] = 1 }
    name ~ /^(bash|zsh|sh|dash)$/ || name ~ /\.sh$/ { is_shell[$1] = 1 }
    name ~ /^(tee|Xvfb)$/ { is_helper[$1] = 1 }
    END {
      for (pid in parent) {
        for (above = pid; above != root && above + 0 > 1 && is_wrapper[parent[above]]; ) above = parent[above]
        if (above != root || is_helper[pid]) continue
        if (is_shell[pid]) print "shell", pid; else if (!is_wrapper[pid]) print "program", pid
      }
    }' | sort -r | while read -r kind pid; do
    if [[ $kind == program ]] || has_trap "$1" "$pid"; then kill "-$1" "$pid" 2>/dev/null; fi
  done
}

# has_trap SIGNAL PID: shells catch INT and HUP anyway. With a trap on EXIT, bash catches all signals, ILL too.
has_trap() {
  local caught
  [[ $1 =~ ^(USR1|USR2|TERM)$ ]] && caught=$(sed -n 's/^SigCgt:.*\(.\{8\}\)$/0x\1/p' "/proc/$2/status" 2>/dev/null) &&
    ((caught >> ($(kill -l "$1") - 1) & 1 && !(caught >> ($(kill -l ILL) - 1) & 1)))
}
