# shellcheck shell=bash disable=SC2034
# spool's hooks for the supervisor.

job_id=$SPOOL_JOB
index=$SPOOL_INDEX

# spool has no limit of its own, so starting over is a requeue.
requeue() { exec bash -p "$0" "${batch:?}"; }
