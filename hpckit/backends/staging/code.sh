# Puts a submission's code into the run's shared folder: for prepare.sh, and again after `clean --code`.
#
# code.listing has the files as they were unpacked, code.deleted those that jobs have deleted, and code.id names
# their code. .hpckit-freed lists those that backends/files/freeing.sh has removed, after a record that names their
# archive: "from SUBMISSION code/BASE.tar.gz".

# take_code [FOLDER]: the code that the bundle brought, or else that of an earlier submission if it is still whole.
take_code() {
  check_arguments "$# <= 1"
  if [[ -d $home/code ]]; then
    keep_code "$home/code" "$workdir/code" || { (($? == 3)) && exit 3; } || no_room
  elif [[ -n ${1-} ]] && is_whole "$1/code" "$workdir/code"; then
    cp -Rl "$1/code" "$home/code" 2>/dev/null || cp -R "$1/code" "$home" || no_room
  fi
}

# unpack_first ID: of a new run. An empty ID stands for no code.
unpack_first() {
  check_arguments "$# == 1"
  mkdir -p "$run/shared" || no_room
  [[ -z $1 ]] || unpack_into "$run/shared"
  refuse_shipped_inputs "$run/shared"
  list_files "$run/shared" >"$run/code.listing" && echo "$1" >"$run/code.id" || no_room
}

# unpack_again ID LAST_ID LAST_HOME: of a resume, given the code and the folder of the submission before it.
unpack_again() {
  check_arguments "$# == 3"
  local present=$2 last_home=$3 stage=$home/stage earlier=$home/earlier missing='' kept=''
  mkdir -p "$run/shared" && cd "$run/shared" || no_room
  [[ -n $1 ]] || return 0
  # A resume that the scheduler refused may have left other code here.
  [[ ! -s $run/code.id ]] || read -r present <"$run/code.id"
  if [[ $1 == "$present" && -e $run/code.listing ]]; then
    missing=$(lost_from "$run/code.listing" . | some_of)
    [[ -n $missing ]] || return 0
  fi
  unpack_into "$stage"
  refuse_shipped_inputs "$stage"
  rm -f "$run/.hpckit-freed" # It is still here only if its archive is lost.
  if [[ $1 == "$present" ]]; then
    drop_deleted "$run/code.listing" "$stage" && list_files "$stage" >>"$run/code.listing" && move_in "$stage" . || no_room
    # A job may have put a file in a folder's place, and a listing of format 1 may name files of earlier code.
    [[ -z $(lost_from "$run/code.listing" .) ]] || : >"$home/code-has-gaps"
    [[ -z $missing ]] || echo "The code had lost $missing, and is whole again." >&2
  else
    echo changing >"$run/code.id" && rm -f "$run/code.deleted" || no_room
    [[ ! -e $run/code.listing ]] || remove_unchanged "$run/code.listing" . || no_room
    list_files "$stage" >"$run/code.listing" && move_in "$stage" . resolve_clash || no_room
    [[ -z $kept ]] || echo "The run keeps its own $(some_of <<<"$kept"), which it has changed and you haven't." >&2
  fi
  echo "$1" >"$run/code.id" || no_room
  drop_stage "$stage" && drop_stage "$earlier"
}

unpack_into() {
  [[ -d $home/code ]] || refuse 1 "the run's frozen code has been purged; --fresh-code ships the files that you have now"
  type -P gzip >/dev/null || refuse 1 "there is no gzip on the PATH there, and hpckit needs it to unpack the code"
  unpack_code "$home/code" "$1" || refuse 1 "can't unpack the code in $workdir: is the disk full, or the archive damaged?"
}

# resolve_clash STAGED PRESENT: the new code has a file that a job has written too. The job's stays in place if the
# project's is as it was, and else moves aside.
resolve_clash() {
  local name=${2#./} aside
  if [[ ! -d $earlier ]]; then
    mkdir "$earlier" || no_room
    ! is_whole "$last_home/code" "$workdir/code" || unpack_code "$last_home/code" "$earlier" 2>/dev/null
  fi
  if is_alike "$1" "$2"; then
    return 1
  elif is_alike "$1" "$earlier/$name"; then
    kept+=$name$'\n'
    return 1
  fi
  aside=$(set_aside "$2") || no_room
  echo "The new code has $name, so the run's own is now $aside beside it." >&2
}

is_alike() {
  if [[ -L $1 || -L $2 ]]; then [[ $(readlink -- "$1") == "$(readlink -- "$2")" ]]; else cmp -s -- "$1" "$2"; fi
}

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
