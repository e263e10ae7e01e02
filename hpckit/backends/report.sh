# shellcheck shell=bash disable=SC2154
# Tells all that is known of some runs, in one reply. The caller sets `workdir`, and `note_pattern` for what
# a scheduler writes into a job's output. backends/evidence.py reads the reply.

# settle RUN SUBMISSION: a submitter died. Either it had claimed the submission, or now it never will.
settle() {
  local home=$workdir/runs/$1/submissions/$2
  (umask 077 && mkdir -p "$home") || exit
  if mkdir "$home/claim" 2>/dev/null; then
    echo "end void" >"$home/receipt"
    rm -f "$workdir/secrets/$1.$2" "$home/secrets"
  fi
}

# in_runs PATTERN: those files of the runs in question. The runs' own names need no quoting.
in_runs() {
  local run
  # shellcheck disable=SC2086
  for run in "${runs[@]}"; do printf '%s\n' "$run"/$1; done | grep -v '[*]'
}

lines_of() { xargs grep -saH '' /dev/null; }

# The scheduler's answer is kept, so that all commands together ask it once in MAX_AGE seconds.
queue() {
  local max_age=$1 kept now asked=0 reply
  now=$(date +%s)
  if ((max_age == 0)); then
    printf '%s\n' "$now" "$(scheduler_query)"
    return
  fi
  kept=$(cluster_name)
  kept=$workdir/queue.${kept//[^[:alnum:]]/-}
  if read -r asked 2>/dev/null <"$kept" && ((asked <= now && now < asked + max_age)); then
    cat "$kept"
    return
  fi
  reply=$now$'\n'$(scheduler_query)
  echo "$reply"
  { echo "$reply" >"$kept.$BASHPID" && mv -f "$kept.$BASHPID" "$kept"; } 2>/dev/null || :
}

# report MAX_AGE RUN...
report() {
  local max_age=$1 run receipts verdicts
  shift
  runs=("$@")
  echo "@@folder $workdir/runs"
  cd "$workdir/runs" 2>/dev/null || runs=()
  echo "@@present"
  for run in "${runs[@]}"; do [[ ! -e $run/run.json ]] || echo "$run"; done
  receipts=$(in_runs 'submissions/*/receipt' | lines_of)
  printf '@@receipts\n%s\n' "$receipts"
  # The scheduler comes before the verdicts, so that a job that ends meanwhile is missed by neither.
  echo "@@queue"
  (($# == 0)) || sed -n 's|^\(.*\)/receipt:job \([0-9]*\) \(.*\)|\3 \1/\2|p' <<<"$receipts" | queue "$max_age"
  verdicts=$(in_runs 'steps/*/*.state' | lines_of | awk -F : '{ last[$1] = $0 } END { for (f in last) print last[f] }')
  printf '@@verdicts\n%s\n@@cancelled\n' "$verdicts"
  in_runs cancelled | lines_of
  echo "@@notes"
  [[ -z $note_pattern ]] || {
    in_runs 'submissions/*/*/*.out'
    sed -nE 's/\.state:[0-9]+ [0-9]+ (running|failed|stopped) .*/.log/p' <<<"$verdicts"
  } | xargs tail -c 8192 /dev/null /dev/null 2>/dev/null | LC_ALL=C grep -aE "^==> .* <==\$|^hpckit: attempt|$note_pattern" |
    LC_ALL=C awk '/^==> / { file = $2; next } { print file ":" substr($0, 1, 400) }'
  echo "@@now $(date +%s)"
}

list_runs() {
  echo "@@all"
  ls "$workdir/runs" 2>/dev/null || :
}

# print_records RUN...: leaves out another cluster's runs, whose job ids mean other jobs here.
print_records() {
  local run here there
  cd "$workdir/runs" || exit
  here=$(cluster_name) runs=()
  for run; do
    read -r there 2>/dev/null <"$run/cluster" || there=$here
    [[ $there != "$here"* && $here != "$there"* ]] || runs+=("$run")
  done
  { in_runs run.json && in_runs 'submissions/*/submission.json'; } | lines_of || :
}

# read_log FILE START SIZE: where the piece begins, and the piece. A negative START counts from the end.
read_log() {
  local start=$2 size
  [[ -d ${1%/*} ]] || refuse 1 "the run's folder is gone: ${1%/steps/*}"
  size=$(wc -c 2>/dev/null <"$1") || size=0
  ((start >= 0)) || start=$((size + start > 0 ? size + start : 0))
  echo "$start"
  ((size <= start)) || tail -c "+$((start + 1))" "$1" | head -c "$3"
}

read_metrics() {
  cd "$workdir/runs/$1" 2>/dev/null || refuse 1 "the run's folder is gone: $workdir/runs/$1"
  printf '%s\n' shared/metrics.json points/*/*/metrics.json | xargs head -c 1048576 /dev/null 2>/dev/null |
    grep -avxF '==> /dev/null <==' || :
}
