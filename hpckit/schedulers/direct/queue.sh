# This user's jobs on this machine, and the line that they form for its GPUs.
#
# Processes are recognised by the tag in their command line, so a reused pid or a reboot can't make a stranger
# pass for a job.

# Lines of "PID runner TAG" and "PID supervise TAG INDEX RUNNER_PID [asking]".
own_processes() {
  local all
  all=$(ps -ww -U "$UID" -o pid= -o args=) || return
  sed -nE 's#^ *([0-9]+) bash .*/(runner|supervise)\.sh .*/runs/([[:alnum:]]+/submissions/[0-9]+/[0-9]+)#\1 \2 \3#p' <<<"$all"
}

# Lines of "TAG GPUS MODEL". A batch is in line while its runner lives and its file `in-line` has its request.
waiting_for_gpus() {
  local tag request
  for tag in $(own_processes | awk '$2 == "runner" { print $3 }' | sort -u); do
    if read -r request 2>/dev/null <"$workdir/runs/$tag/in-line"; then echo "$tag $request"; fi
  done
}
