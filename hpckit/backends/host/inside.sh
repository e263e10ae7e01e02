# Takes the place of the scheduler's commands, for a submission into an allocation. runtime/supervisor/holder.sh reads it.

# set_allocation TAG JOB_ID
set_allocation() {
  check_arguments "$# == 2"
  local held=$workdir/runs/${1%%/*} number=${1%/*} event=running first third
  number=${number##*/}
  inbox=$workdir/runs/${1%/*}/inbox held_id=$2 held_problem="allocation ${1%%/*} has ended"
  [[ ! -s $held/steps/main/0.state ]] || while read -r first _ third _; do
    [[ $first != "$number" ]] || event=$third
  done <"$held/steps/main/0.state"
  [[ ! -e $held/cancelled ]] || ! grep -q "^$number " "$held/cancelled" || event=cancelled
  [[ -d $inbox && $event == running ]] || refuse 6 "$held_problem"
}

# scheduler_submit TAG FOLDER NEEDS AFTER SHARE AWAITED INDICES: SHARE is the GPUs, cores, MiB and max_parallel.
scheduler_submit() {
  check_arguments "$# == 7"
  local name=${1/\/submissions/}
  printf '%s\n' "${@:5}" >"$2/request" || return
  { : >"$inbox/$(date +%s).${name//\//.}"; } 2>/dev/null || { echo "$held_problem" && return 1; }
  echo "$held_id"
}

scheduler_id() { grep -xF -- "$held_id"; }

scheduler_find() { :; }

scheduler_cancel() { :; }
