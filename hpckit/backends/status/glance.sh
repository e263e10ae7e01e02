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

# linger FILE: up to a quarter of a second, for a job that has just started. If it ends at once, one report then tells all.
linger() {
  check_arguments "$# == 1"
  local _ event=''
  for _ in {1..12}; do
    [[ ! -s $workdir/runs/$1 ]] || while read -r _ _ event _; do [[ $event == running ]] || return 0; done <"$workdir/runs/$1"
    sleep 0.02
  done
}
