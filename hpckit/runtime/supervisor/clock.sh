# The time limit, for the supervisor. `limit` is in this shell's SECONDS, and is only a reminder of when to ask:
# the scheduler's limit may be changed, and its clock stands still while the job is suspended.

# A scheduler that doesn't answer leaves the limit as it was.
ask_for_limit() {
  local left
  capture left time_left 2>/dev/null </dev/null
  [[ $left != unlimited ]] || left=$((365 * 24 * 3600))
  [[ $left =~ ^-?[0-9]+$ ]] || return 0
  # The two clocks tick at different moments, which is no reason to ask again.
  ((SECONDS + left - limit <= 2 && limit - SECONDS - left <= 2)) || limit=$((SECONDS + left))
}

# ends_within SECONDS
ends_within() { ((SECONDS >= limit - $1)) && ask_for_limit && ((SECONDS >= limit - $1)); }

# read_clock NAME: sets it to the seconds since 1970.
if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 402)); then
  read_clock() { printf -v "$1" '%(%s)T' -1; }
else
  read_clock() { printf -v "$1" %s "$(date +%s)"; }
fi

# Not `sleep & wait`: of two signals that come together, bash's `wait` loses the second.
pause() { (trap '' TSTP && exec sleep "$1"); } 2>/dev/null

# doze PID: for up to a second, or until that child ends. It uses `wait`, so it is not for a shell that passes signals on.
if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)); then
  ticker=''
  doze() {
    if [[ -z $ticker ]] || ! kill -0 "$ticker"; then
      sleep 1 >/dev/null &
      ticker=$!
    fi
    ! kill -0 "$1" || wait -n
  } 2>/dev/null
else
  doze() { pause 0.2; }
fi

# For `within`. A job has no login shell whose functions could stand in for a program.
as_login() { "$@"; }

# seconds_in [DAYS-][HOURS:]MINUTES:SECONDS
seconds_in() {
  local form='^(([0-9]+)-)?(([0-9]+):)?([0-9]+):([0-9]+)$'
  [[ $1 =~ $form ]] || return
  set -- "${BASH_REMATCH[@]}"
  echo $(((10#0$3 * 24 + 10#0$5) * 3600 + 10#$6 * 60 + 10#$7))
}
