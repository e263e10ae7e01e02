# glance FILE...: for a command that waits. It runs in the session's own shell and starts no process.
# Prints `FILE:` and then a state file's last line, or `link` if a full disk has put that elsewhere; of another file, how
# many lines it has.
glance() {
  local name file line last count
  for name; do
    file=$workdir/runs/$name last='' count=0
    while IFS= read -r line; do last=$line count=$((count + 1)); done <"$file"
    [[ $name == *.state ]] || last=$count
    [[ ! -L ${file%.state}.verdict ]] || last='link'
    echo "$name:$last"
  done
} 2>/dev/null
