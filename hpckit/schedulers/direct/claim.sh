# claim.sh BATCH_FOLDER INDEX RUNNER_PID hpckit-claim=JOB:UUID,...: holds GPUs while the supervisor runs a job.
#
# The claim shows in this command line before rivals are looked for, so of two rivals at least one sees the
# other, and gives way with status 75.

folder=$1 index=$2 claim=${4#*=}
taken=$(claims) || exit 75
[[ $taken == *" ${claim%:*}"* ]] || exit 75
awk -v job="${claim%:*}" -v cards="${claim#*:}" '$2 != job && index(cards, $1) { exit 1 }' <<<"$taken" || exit 75
: >"$folder/$index.claimed"

bash "${folder%/*}/supervise.sh" "$folder" "$index" "$3"
# A supervisor that was killed outright has left the job running.
while [[ -n $(marked_processes "${folder##*/runs/}/$index") ]]; do sleep 1; done
exit 0
