# serve_requests MARK: run requests from stdin, each a line with its length and then that much shell.
# A reply is MARK, the output, MARK, the status, a space, stderr and MARK.
# A request whose line ends in `last` gets the streams to itself instead. One whose line ends in `inline` runs in
# this shell, to spare the processes; it must not exit, read its input or print an error.
serve_requests() {
  local size flag request stderr count=-N
  ((BASH_VERSINFO[0] >= 5)) || count=-n
  while read -r size flag && LC_ALL=C IFS= read -r -d '' "$count" "$size" request; do
    if [[ $flag == last ]]; then
      eval "$request"
      exit
    fi
    printf %s "$1"
    stderr=''
    if [[ $flag ]]; then eval "$request"; else { stderr=$( (eval "$request") 2>&1 >&8 </dev/null 8>&-); } 8>&1; fi
    printf '%s%d %s%s' "$1" $? "$stderr" "$1"
  done
}
