# bridge PORT [GREETING]: join stdin and stdout to a port on this machine's loopback, with bash alone.

bridge() {
  check_arguments "$# == 1 || $# == 2"
  local reader
  exec 3<>"/dev/tcp/127.0.0.1/$1" 4<&0 || exit
  printf %s "${2-}"
  cat <&3 &
  reader=$!
  # bash can't close half of a connection, so a last answer gets a moment to arrive.
  { cat <&4 >&3; sleep 2; kill "$reader"; } >/dev/null 2>&1 &
  wait "$reader" || :
  kill $! 2>/dev/null || :
}
