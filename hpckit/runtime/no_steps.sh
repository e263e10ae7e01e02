#!/usr/bin/env bash
# Stands on the PATH in place of the scheduler's program for job steps, where a job is shared. A step would get all of
# the job's GPUs. A job that is submitted from here inherits the PATH, and has its steps.

read -r variable job <<<"${HPCKIT_SHARED_JOB-}"
if [[ -n $variable && ${!variable-} == "$job" ]]; then
  echo "hpckit: ${0##*/} would use the GPUs and cores of the other points or runs in this job." \
    "Start the program without it, or give it a whole job or allocation." >&2
  exit 1
fi
PATH=${PATH//"${0%/*}:"/} exec "${0##*/}" "$@"
