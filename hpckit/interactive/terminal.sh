# Holds an allocation for one shell. It also ends if that shell never starts, or dies without cancelling the job.

hold() {
  local guest
  open_service
  announce ready
  until read -r guest 2>/dev/null <"$service/guest"; do
    ((SECONDS < 600)) || exit 0
    sleep 1
  done
  while kill -0 "$guest" 2>/dev/null; do sleep 1; done
  sleep 5 # For the shell's last output and its status to reach the user.
}
