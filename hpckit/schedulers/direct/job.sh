# The supervisor's hooks on a machine without a scheduler.

needs_timeout=0

# A runner asks whether a job is still wanted. One that isn't gets its verdict before this point.
[[ $asking != asking ]] || on_start() { exit 76; }

requeue() {
  remove_local_dirs
  exec bash "$0" "$batch" "$index" "$job_id"
}
