# Tells all that is known of some runs, in one reply. report.py reads it.

# resolve_submit RUN SUBMISSION: a submitter died. Either it had claimed the submission, or now it never will.
resolve_submit() {
  check_arguments "$# == 2"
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

# is_present RUN_FOLDER. A purge takes the oldest files first, which are those that the submit wrote.
is_present() { [[ -e $1/run.json || -d $1/steps || -d $1/shared || -d $1/points ]]; }

lines_of() { xargs grep -saH '' /dev/null; }

# Where the scheduler's last answer to the question of this name is kept.
answer_file() {
  local cluster
  cluster=$(cluster_name)
  echo "$workdir/$1.${cluster//[^[:alnum:]]/-}"
}

# recent_answer FILE MAX_AGE: prints it, if it is that young. All commands together then ask once in that time.
recent_answer() {
  local answer asked now
  answer=$(cat "$1" 2>/dev/null) && asked=${answer%%$'\n'*} now=$(date +%s) && [[ $asked =~ ^[0-9]+$ ]] &&
    ((asked <= now && now < asked + $2)) && echo "$answer"
}

# keep_answer FILE ANSWER
keep_answer() {
  echo "$2" >"$1.$$" && mv -f "$1.$$" "$1" && return
  rm -f "$1.$$"
  return 1
} 2>/dev/null

# kept NAME MAX_AGE COMMAND: the time at which the command ran, and its output.
kept() {
  check_arguments "$# == 3"
  local file answer
  file=$(answer_file "$1")
  ! recent_answer "$file" "$2" || return 0
  answer=$(date +%s && "$3")
  echo "$answer"
  (($2 == 0)) || keep_answer "$file" "$answer" || :
}

# queue MAX_AGE JOBS [NAME COMMAND]: JOBS are lines of `ID TAG`, or what COMMAND reads. A scheduler recalls only the ended
# jobs that it is asked about, so a kept answer names those, and a command that it doesn't serve leaves its own for the
# next question.
queue() {
  local max_age=$1 jobs=$2 name=${3:-jobs} query=${4:-scheduler_query} file answer unasked
  if ((max_age == 0)); then
    printf '%s\n' "$(date +%s)" "$(echo "$jobs" | sed '/^$/d' | "$query")"
    return
  fi
  file=$(answer_file "$name")
  if answer=$(recent_answer "$file" "$max_age"); then
    unasked=$(printf '%s\n@@wanted\n%s\n' "$answer" "$jobs" |
      awk '/^@@/ { part = $0; next } part == "@@asked" { asked[$0] } part == "@@wanted" && NF && !($0 in asked)')
    printf '%s\n@@unasked\n%s\n' "${answer%%@@asked*}" "$unasked"
    [[ -z $unasked ]] || keep_answer "$file.wanted" "$(with_wanted "$file" "$unasked")" || :
    return
  fi
  jobs=$(with_wanted "$file" "$jobs")
  rm -f "$file.wanted"
  answer=$(queue 0 "$jobs" "$name" "$query")
  echo "$answer"
  keep_answer "$file" "$answer"$'\n@@asked\n'"$jobs" || echo "@@unkept yes"
}

with_wanted() { { echo "$2" && cat "$1.wanted"; } 2>/dev/null | sed '/^$/d' | sort -u; }

# Each point's last verdict, as `FILE.state:LINE`. One that a full disk had no room for is the target of a link.
last_verdicts() {
  local link
  {
    in_runs 'steps/*/*.state' | lines_of
    for link in $(in_runs 'steps/*/*.verdict'); do echo "${link%.*}.state:$(readlink "$link")"; done
  } | awk -F : '{ last[$1] = $0 } END { for (f in last) print last[f] }'
}

# report MAX_AGE KILL_PATTERN RUN...: with a MAX_AGE of `never`, the scheduler is left out. KILL_PATTERN matches what it
# writes into the output of a job that it kills.
report() {
  check_arguments "$# >= 2"
  local max_age=$1 kill_pattern=$2 run receipts logs verdicts line
  shift 2
  runs=("$@")
  echo "@@folder $workdir/runs"
  cd "$workdir/runs" 2>/dev/null || runs=()
  echo "@@present"
  for run in "${runs[@]}"; do ! is_present "$run" || echo "$run"; done
  receipts=$(in_runs 'submissions/*/receipt' | lines_of)
  printf '@@receipts\n%s\n' "$receipts"
  # The scheduler comes before the verdicts, so that a job that ends meanwhile is missed by neither.
  echo "@@queue"
  [[ $# == 0 || $max_age == never ]] ||
    queue "$max_age" "$(echo "$receipts" | sed -n 's|^\(.*\)/receipt:job \([0-9]*\) \(.*\)|\3 \1/\2|p')"
  logs=$(in_runs 'steps/*/*.log') # Before the verdicts too: a job writes its first one before its log.
  verdicts=$(last_verdicts)
  printf '@@verdicts\n%s\n@@begun\n' "$verdicts"
  printf '%s\n' "$verdicts" "$logs" | awk -F . '$2 ~ /^state:/ { has_verdict[$1] } $2 == "log" && !($1 in has_verdict) { print $1 }'
  echo "@@cancelled"
  in_runs cancelled | lines_of
  echo "@@notes"
  logs=$(echo "$verdicts" | sed -nE 's/\.state:[0-9]+ [0-9]+ (running|failed|stopped) .*/.log/p')
  [[ -z $kill_pattern ]] || {
    { in_runs 'submissions/*/*/*.out'; echo "$logs"; } | xargs tail -c 8192 /dev/null /dev/null 2>/dev/null
    script_notes <<<"$logs"
  } | LC_ALL=C grep -aE "^==> .* <==\$|^hpckit: attempt|$kill_pattern" |
    LC_ALL=C awk '/^==> / { file = $2; next } { print file ":" substr($0, 1, 400) }'
  echo "@@lines"
  [[ $verdicts != *' running '* ]] || echo "$verdicts" | sed -nE 's/\.state:[0-9]+ [0-9]+ running .*/.log/p' | last_lines
  echo "@@annotations"
  for run in "${annotated[@]}" "${runs[@]}"; do
    [[ ! -e $run/.hpckit-annotations ]] || while IFS= read -r line; do echo "$run/.hpckit-annotations:$line"; done <"$run/.hpckit-annotations"
  done
  echo "@@now $(date +%s)"
}

# Of each log on the input, as FILE:LINE. A progress bar's redraw counts as a line.
last_lines() {
  xargs tail -c 1024 /dev/null /dev/null 2>/dev/null | LC_ALL=C tr '\r\0' '[\n*]' | LC_ALL=C awk '
    /^==> .* <==$/ { file = $2; next }
    /^hpckit: attempt/ { delete last[file]; next }
    { text = $0; gsub(/\033\[[0-9;?]*[A-Za-z]|[ \t]/, "", text); if (text != "") last[file] = substr($0, 1, 400) }
    END { for (file in last) print file ":" last[file] }'
}

annotated=()

list_runs() {
  echo "@@all"
  ls "$workdir/runs" 2>/dev/null || :
  annotated=("$workdir"/runs/*/.hpckit-annotations) && annotated=("${annotated[@]%/*}") && annotated=("${annotated[@]##*/}")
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

# read_metrics RUN
read_metrics() {
  check_arguments "$# == 1"
  cd "$workdir/runs/$1" 2>/dev/null || refuse 1 "the run's folder is gone: $workdir/runs/$1"
  # One that was shipped, and that no job has written, holds the results of some other run.
  local own=shared/metrics.json record
  record=$({ cd shared && list_paths ./metrics.json; } 2>/dev/null | tr -d '\0')
  [[ -z $record ]] || ! tr '\0' '\n' 2>/dev/null <code.listing | grep -axF -- "$record" >/dev/null || own=/dev/null
  [[ -e code.listing || -e chdir ]] || echo '==> unlisted/metrics.json <=='
  printf '%s\n' "$own" points/*/*/metrics.json | xargs head -c 1048576 /dev/null 2>/dev/null |
    grep -avxF '==> /dev/null <==' || :
}
