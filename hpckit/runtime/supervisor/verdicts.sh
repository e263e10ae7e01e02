# Writes and reads the verdicts in <point>.state, for the supervisor. docs/protocol.md has their format.
#
# On a full disk the last line is kept as the target of the link <point>.verdict, since a short one needs no block.

# record EVENT [EXIT_CODE [REASON]]: fails if the line isn't in the file.
record() {
  local facts line link=${state%.*}.verdict
  verdict=$1 facts="$submission $attempt $1 ${2:--} $started $(date +%s) $job_id" line="$facts $host ${3-}"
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

last_verdict() {
  readlink "${state%.*}.verdict" && return
  read_state
  echo "$last_line"
}

# count EVENTS: how many lines of this submission have one of them.
count() { echo $(($(grep -scE "^$submission [0-9]+ ($1) " "$state"))); }
