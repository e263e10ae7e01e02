# lend_terminal BATCH_FOLDER: on the job's node, offers this terminal to that batch's script, and stays until it has ended.
# `take_terminal` in runtime/supervisor/inside.sh is the other side.
lend_terminal() {
  check_arguments "$# == 1"
  local device group name settings deadline=$((SECONDS + 10))
  device=$(tty) || refuse 1 "hpckit: the way into the allocation has no terminal"
  settings=$(stty -g)
  echo "$$ $device ${TERM:-dumb}" >"$1/terminal" || exit
  until read -r group 2>/dev/null <"$1/terminal.pid"; do
    ((SECONDS < deadline)) || return 0 # It has ended, and its verdict says why.
    sleep 0.05
  done
  # The terminal's signals come to this process. One that stopped it would leave the user with no way out.
  # shellcheck disable=SC2064
  for name in INT QUIT WINCH HUP; do trap "kill -s $name -- -$group 2>/dev/null" "$name"; done
  trap '' TSTP
  while kill -0 "$group" 2>/dev/null; do sleep 0.05; done
  stty "$settings"
  return 0
}
