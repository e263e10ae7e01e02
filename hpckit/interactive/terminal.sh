# Holds an allocation for one shell. It also ends if that shell never starts, or if the laptop goes with it.

hold() {
  local guest ticks status
  open_service
  announce ready
  until read -r guest 2>/dev/null <"$service/guest"; do
    ((SECONDS < 600)) || exit 0
    sleep 1
  done
  while [[ ! -s $service/left ]] && kill -0 "$guest" 2>/dev/null; do sleep 1; done
  # The shell's last output and its status have yet to reach the user. Then hpckit leaves this job's status here.
  for ((ticks = 0; ticks < 50; ticks++)); do
    read -r status 2>/dev/null <"$service/left" && exit "$status"
    sleep 0.1
  done
  [[ ! -e $service/command ]] || { echo "hpckit: the connection went before the command's status was known" >&2 && exit 1; }
}
