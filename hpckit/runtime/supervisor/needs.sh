# The supervisor's check that the steps which a job needs have completed.

# verdicts_in FOLDER: each line of a step's verdicts, after its point's number.
verdicts_in() {
  local link
  {
    printf '%s\0' "$1"/*.state | xargs -0 grep -saH '' /dev/null
    for link in "$1"/*.verdict; do [[ ! -L $link ]] || echo "${link%.*}.state:$(readlink "$link")"; done
  } | sed 's/^.*\/\([0-9]*\)\.state:/\1 /'
}

# Prints why the job can't start, if a needed step hasn't completed. Schedulers can't be trusted with this: Slurm
# starts a job whose parent it has forgotten, even a failed one.
unmet_need() {
  local need name folder awaited since deadline=$((SECONDS + needs_timeout)) waiting bad
  [[ ! -e $batch/needs-met ]] || return 0
  for need in "${needs[@]}"; do
    read -r folder awaited since name <<<"$need"
    while [[ $awaited != - ]]; do
      read -r waiting bad < <(verdicts_in "$run/../$folder" | awk -v since="$since" -v awaited="$awaited" '
          $2 >= since { last[$1] = $4 }
          END { for (i = split(awaited, spans, ","); i; i--) {
                  count = split(spans[i], ends, "-")
                  for (p = ends[1] + 0; p <= ends[count] + 0; p++) {
                    waiting += last[p] != "completed"; bad += last[p] !~ /^(completed|running|)$/ } }
                print waiting + 0, bad + 0 }')
      ((waiting)) || continue 2
      if ((bad)); then
        echo "$name didn't complete"
        return
      elif ((SECONDS >= deadline)); then
        echo "can't tell whether $name completed"
        return
      fi
      sleep 2
    done
  done
  ((${#needs[@]} == 0)) || : >"$batch/needs-met"
}
