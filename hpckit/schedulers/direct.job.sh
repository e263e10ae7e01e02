# shellcheck shell=bash disable=SC2034,SC2154
# The supervisor's hooks on a machine without a scheduler.

parent_patience=0

# A runner asks whether a job is still wanted. One that isn't gets its verdict before this point.
[[ ${4-} != asking ]] || on_start() { exit 76; }

requeue() { exec bash "$0" "$batch" "$index" "$job_id"; }
