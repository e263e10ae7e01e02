# relay.sh COMMAND...: become one rank's command, and send it the job's signal once the stop file appears.
# It sets no variable, since a param may have any name.

(
  while kill -0 $$; do
    ls "${HPCKIT_STOP_FILE%/*}" # On NFS this drops the cached "no such file".
    if [[ -e $HPCKIT_STOP_FILE ]]; then
      signal_programs "$HPCKIT_STOP_SIGNAL" $$
      break
    fi
    sleep 1
  done &
) </dev/null >/dev/null 2>&1
exec "$@"
