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
