# shellcheck shell=bash
# relay.sh COMMAND...: become one rank's command, and send it the job's signal once the stop file appears.

rank=$$
(
  while kill -0 "$rank"; do
    ls "${HPCKIT_STOP_FILE%/*}" # On NFS this drops the cached "no such file".
    if [[ -e $HPCKIT_STOP_FILE ]]; then
      signal_programs "$HPCKIT_STOP_SIGNAL" "$rank"
      break
    fi
    sleep 1
  done &
) </dev/null >/dev/null 2>&1
exec "$@"
