# shellcheck shell=bash
# runner.sh BATCH_FOLDER: starts a batch's jobs on this machine, as their turns come.

folder=$1
{ read -r needs; read -r after; read -r max_parallel; read -r cpus; } <"$folder/request"

# Without a throttle, as many jobs run at once as there are cores for.
((max_parallel)) || max_parallel=$(($(getconf _NPROCESSORS_ONLN) / cpus))
((max_parallel)) || max_parallel=1

# One that was only just started still shows the command line of its parent.
is_runner() { [[ $(ps -ww -p "$1" -o args=) =~ /runner\.sh\ |_hpckit ]]; }

# Whether they completed is for the supervisor to find out.
echo "waits for an earlier step" >"$folder/waiting"
for runner in ${needs//,/ } ${after//,/ }; do
  while is_runner "$runner"; do sleep 0.5; done
done

echo "waits for its turn" >"$folder/waiting"
while read -r index _; do
  while (($(jobs -pr | wc -l) >= max_parallel)); do sleep 0.2; done
  (
    trap - INT QUIT
    exec bash "${folder%/*}/supervise.sh" "$folder" "$index" $$
  ) </dev/null >>"$folder/$index.out" 2>&1 &
done <"$folder/slots"
wait
