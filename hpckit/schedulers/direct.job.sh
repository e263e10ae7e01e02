# shellcheck shell=bash disable=SC2034,SC2154
# The supervisor's hooks on a machine without a scheduler.

parent_patience=0

requeue() { exec bash "$0" "$batch" "$index" "$job_id"; }
