# Writes and reads the verdicts in <point>.state, for the supervisor. docs/protocol.md has their format.
#
# On a full disk the last line is kept as the target of the link <point>.verdict, since a short one needs no block.

# Points the variables at `point`, and reads its last verdict.
select_point() {
  local link=$run/steps/$step/$point.verdict
  state=${link%.*}.state log=${link%.*}.log copies_listing=${link%.*}.copies started=-
  read_state
  [[ ! -L $link ]] || last_line=$(readlink "$link")
  last_submission=0 attempt=0 verdict='' last_code=- last_start=-
  [[ -z $last_line ]] || read -r last_submission attempt verdict last_code last_start _ <<<"$last_line"
  attempt=${attempt:-0}
}

# record EVENT [EXIT_CODE [REASON]]: fails if the line isn't in the file.
record() {
  local facts line now link=${state%.*}.verdict
  read_clock now
  verdict=$1 facts="$submission $attempt $1 ${2:--} $started $now $job_id" line="$facts $host ${3-}"
  read_state
  echo "${torn:+$'\n'}$line" >>"$state"
  read_state # NFS reports a full disk only on closing, which bash doesn't check.
  if [[ $last_line == "$line" ]]; then
    [[ ! -L $link ]] || rm -f "$link"
    return 0
  fi
  ln -sfn "$line" "$link" || ln -sfn "$facts " "$link"
  return 1
}

# Sets `last_line`, and `torn` to what a failed write has left after it.
read_state() {
  last_line='' torn=''
  [[ ! -s $state ]] || while IFS= read -r torn; do last_line=$torn; done <"$state"
}

# count EVENTS: how many lines of this submission have one of them.
count() { echo $(($(grep -scE "^$submission [0-9]+ ($1) " "$state"))); }
