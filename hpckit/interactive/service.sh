# How a job tells the user, and nobody else, what it serves.

# Sets `service` to a private folder on the node, which goes with the job. An attempt that was killed
# leaves its folder behind, so each has a link of its own.
open_service() {
  service=$(mktemp -d) || exit
  trap 'rm -rf "$service" "$HPCKIT_RUN_DIR/service.$HPCKIT_ATTEMPT"' EXIT
  ln -sfn "$service" "$HPCKIT_RUN_DIR/service.$HPCKIT_ATTEMPT"
}

announce() { echo "$*" >"$service/ready"; }

# Status 75: not yet.
await_service() {
  service=$HPCKIT_RUN_DIR/service.$HPCKIT_ATTEMPT
  local deadline=$((SECONDS + 15)) seen=''
  until [[ -s $service/ready ]]; do
    [[ ! -e $service ]] || seen=1
    [[ -e $service || -z $seen ]] && ((SECONDS < deadline)) || return 75
    sleep 0.1
  done
  echo "@service $(<"$service/ready")"
}
