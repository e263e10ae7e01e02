#!/bin/bash
# blaunch [-n] [-z "HOST..." | -u FILE | HOST] [-no-shell] COMMAND: runs it once for each name, or for each slot.
# All hosts are this machine. TESTCLUSTER_NODE tells a task which one it stands on.
[[ ${LSB_JOBID-} ]] || { echo "blaunch: can only be used within an LSF job" >&2; exit 255; }
read -ra hosts <<<"$LSB_HOSTS"
[[ $1 == -n ]] && shift
case $1 in
  -z) read -ra hosts <<<"$2"; shift 2 ;;
  -u) mapfile -t hosts <"$2"; shift 2 ;;
  -no-shell) ;;
  -*) echo "blaunch: illegal option -- ${1#-}" >&2; exit 255 ;;
  *) if [[ " $LSB_HOSTS " == *" $1 "* ]]; then hosts=("$1"); shift; fi ;;
esac
if [[ $1 == -no-shell ]]; then
  shift
else
  set -- /bin/sh -c "$*" # As with ssh, the words are joined and a shell reads them again.
fi

tasks=()
for host in "${hosts[@]}"; do
  [[ " $LSB_HOSTS " == *" $host "* ]] || { echo "blaunch: $host is not allocated to this job" >&2; exit 255; }
  # Open MPI's daemons would take one another's session folder for their own.
  mkdir -p "$LSB_JOBFILENAME.$host"
  TESTCLUSTER_NODE=$host OMPI_MCA_orte_tmpdir_base=$LSB_JOBFILENAME.$host LSF_PM_TASKID=$((${#tasks[@]} + 1)) \
    env --default-signal=INT,QUIT "$@" &
  tasks+=($!)
done
status=0
for task in "${tasks[@]}"; do
  wait "$task" || status=$?
done
exit "$status"
