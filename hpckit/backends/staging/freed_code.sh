# Brings back the code that `clean --code` has freed. `.hpckit-freed` names its archive, and lists its files.

# restore_code RUN_FOLDER [IS_NEEDED]: brings back what `clean --code` has freed, with its modes and times. It replaces
# no file. If it fails it says why, and the status is 3 if the archive is to blame.
restore_code() (
  local run=$1 freed=$1/.hpckit-freed stage=$1/.hpckit-partial-code number found=("$1"/.hpckit-freed*)
  # Unlike a test of one name, reading the folder gets past what NFS has cached.
  [[ ${found[0]-} == "$freed" || ${found[0]-} == "$freed.lock" ]] || exit 0
  lock_code "$run" 120 || exit
  trap 'drop_stage "$stage"; rm -f "$freed.lock"' EXIT
  [[ -e $freed ]] && "${2:-true}" || exit 0
  read -r -d '' _ number _ <"$freed"
  is_whole "$run/submissions/$number/code" "$workdir/code" || refuse 3 "its archive has been purged"
  { drop_stage "$stage" && unpack_code "$run/submissions/$number/code" "$stage" && cd "$stage"; } 2>/dev/null ||
    refuse 3 "its archive can't be unpacked: is the disk full, or the archive damaged?"
  [[ -z $(compare_with "$freed" . | only missing) ]] || refuse 3 "its archive is damaged"
  keep_only_freed && move_in "$stage" "$run/shared" && rm -f "$freed" ||
    refuse 1 "can't write to $run/shared: is the disk full, or the quota used up?"
  echo restored
)

# Makes the stage, which is the working folder, hold the freed files as they were.
keep_only_freed() {
  { compare_with "$freed" . | only new | as_paths && printf './.none/.none\0'; } | xargs -0 rm -f -- &&
    find . -mindepth 1 -depth -type d -empty -delete && mkdir -p "$run/shared" && freed_facts mode | for_each_value chmod || return
  # With their old times they are no news to `make`, to Python's bytecode, or to a run that has a copy.
  freed_facts time | for_each_value touch -c -h -d 2>/dev/null
  # Where that hasn't worked, they must still not pass for a job's.
  [[ -n $(compare_with "$run/code.listing" . 2>/dev/null | only changed) ]] || return 0
  { cat "$run/code.listing" && list_paths .; } >"$stage.listing" && mv -f "$stage.listing" "$run/code.listing"
}

# freed_facts mode|time: a line "VALUE PATH" for each. A folder that was emptied was open to its owner.
freed_facts() {
  LC_ALL=C tr '\n\0' '\001\n' <"$freed" | LC_ALL=C awk -v fact="$1" 'NR % 2 && /^[fld] / {
      path = $0; sub(/^[^ ]* [^ ]* [^ ]* [^ ]* /, "", path)
      if (fact == "time") values[path] = "@" $4
      else if ($1 == "f" || ($1 == "d" && $2 ~ /7..$/)) values[path] = $2
    }
    END { for (path in values) print values[path], path }'
}

# for_each_value COMMAND...: runs `COMMAND VALUE PATH...` on such lines, as seldom as it can.
for_each_value() {
  local line value='' paths=()
  while IFS= read -r line; do
    if [[ ${line%% *} != "$value" ]] || ((${#paths[@]} == 200)); then
      ((${#paths[@]} == 0)) || "$@" "$value" "${paths[@]}" || return
      value=${line%% *} paths=()
    fi
    paths+=("${line#* }")
  done < <(LC_ALL=C sort && echo)
}

# lock_code RUN_FOLDER SECONDS: for freeing or restoring. The lock is a link that names its holder, so that one which a
# killed command has left can be told.
lock_code() {
  local lock=$1/.hpckit-freed.lock deadline=$((SECONDS + $2)) own="$HOSTNAME ${BASHPID:-$$}" holder failures=0
  until ln -s -- "$own" "$lock" 2>/dev/null; do
    if ! holder=$(readlink -- "$lock"); then
      ((++failures < 3)) || refuse 1 "can't write to $1: is the disk full, or the quota used up?"
    elif { [[ ${holder% *} == "$HOSTNAME" ]] && ! kill -0 "${holder##* }"; } 2>/dev/null ||
      [[ -n $(find "$lock" -mmin +30 2>/dev/null) ]]; then
      [[ $(readlink -- "$lock") != "$holder" ]] || rm -f -- "$lock" || exit
    elif ((SECONDS < deadline)); then
      sleep 1
    else
      refuse 1 "a command on ${holder% *} is freeing or restoring it; if that was killed, delete $lock"
    fi
  done
}
