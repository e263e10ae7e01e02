# serve_requests MARK: run requests from stdin, each a line with its length and then that much shell.
# A reply is MARK, the output, MARK, the status, a space, stderr and MARK.
# A request whose line ends in `last` gets the streams to itself instead.
serve_requests() {
  local size last request stderr count=-N
  ((BASH_VERSINFO[0] >= 5)) || count=-n
  while read -r size last && LC_ALL=C IFS= read -r -d '' "$count" "$size" request; do
    if [[ $last ]]; then
      eval "$request"
      exit
    fi
    printf %s "$1"
    { stderr=$( (eval "$request") 2>&1 >&8 </dev/null 8>&-); } 8>&1
    printf '%s%d %s%s' "$1" $? "$stderr" "$1"
  done
}
