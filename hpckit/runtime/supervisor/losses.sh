# Tells the files that a purge has taken from those that a job has deleted, for the supervisor.

is_code_fresh='' # It was unpacked a moment ago.

# Without the records that the submit has left, the checks below would find nothing missing.
check_records() {
  local path
  [[ ! -e $run/.hpckit-freed ]] || { folder_problem="\`hpckit clean --code\` has freed its code; resume the run" && return 1; }
  [[ -e $home/records && ! -e $home/begun ]] || return 0
  while read -r path; do
    [[ ! -e $run/$path ]] || continue
    folder_problem="a purge has taken $path, so its code or inputs may not be whole; resume the run to restore them"
    return 1
  done <"$home/records"
}

# Until a job has begun, only a purge can have taken a file.
check_code() {
  local lost
  [[ -e $run/code.listing && ! -e $home/begun && ! -e $home/code-has-gaps && -z $is_code_fresh ]] || return 0
  lost=$(cd "$run/shared" && lost_from "$run/code.listing" . | some_of)
  [[ -n $lost && ! -e $home/begun ]] || return 0
  folder_problem="a purge has taken $lost of the code; resume the run to restore it"
  return 1
}

# Once a job has begun, it may have deleted files of its copy. Then only those that the source lacks too were purged.
# It looks once an hour, not in each job.
check_input() {
  local path missing lost=''
  [[ -e $record.listing && (! -e $home/begun || -z $(find "$record.checked" -mmin -60 2>/dev/null)) ]] || return 0
  missing=$(lost_from "$record.listing" "./$name")
  while IFS= read -r -d '' path; do
    [[ -z $path ]] || { [[ -e $home/begun ]] && exists "$source${path#"./$name"}"; } || lost+=$path$'\n'
  done < <(as_paths <<<"$missing")
  [[ -z $lost ]] || input_problem "a purge has taken $(some_of <<<"$lost"); resume the run to restore it" || return
  check_links || return
  : >"$record.checked" || :
}

# Another run's job can make a hard link writable, and change the file for all. Only a run that has yet to begin can
# tell that from its own writes.
check_links() {
  local path changed='' begun=("$run"/submissions/*/begun)
  [[ ! -e ${begun[0]} ]] || return 0
  while IFS= read -r -d '' path; do
    [[ -z $(find "$path" -prune -links +1) ]] || changed+=$path$'\n'
  done < <(compare_with "$record.listing" "./$name" | only changed | as_paths)
  [[ -z $changed || -e $home/begun ]] ||
    input_problem "something has changed $(some_of <<<"$changed") through a hard link; submit the job again"
}

# So that a resume doesn't take them for a purge's, and bring them back. A purge takes what is as old too: the input's
# source, or this script.
note_deletions() (
  local file name source path
  [[ -z ${chdir-} ]] && cd "$run/shared" || exit 0
  [[ ! -e $home/supervise.sh ]] || deleted_from "$run/code.listing" . | add_lines "$run/code.deleted"
  for file in "$run"/input-records/*.source; do
    [[ -s $file ]] || continue
    { IFS= read -r -d '' name && IFS= read -r -d '' source; } <"$file"
    deleted_from "${file%.source}.listing" "./$name" | while IFS= read -r path; do
      ! exists "$source${path#"./$name"}" || printf '%s\n' "$path"
    done | add_lines "${file%.source}.deleted"
  done
)

# The jobs of an array search only where that is quick.
deleted_from() {
  [[ -e $1 ]] || return 0
  if (($(wc -l <"$batch/slots") == 1 || $(cat "$1" "$run"/input-records/*.listing 2>/dev/null | wc -c) < 1 << 20)); then
    lost_from "$@"
  fi
}

add_lines() {
  local lines
  lines=$(cat)
  [[ -z $lines ]] || printf '%s\n' "$lines" >>"$1"
}
