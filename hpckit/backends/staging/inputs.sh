# Gives a run its inputs when it is submitted or resumed. inputs.py says where each lies.

# give_input KEY NAME IS_RENEWED KIND SOURCE LINKED_VERSION OTHER_SOURCE. The last counts if only it exists. KIND is:
#   path      a path on the cluster             run       another run's file
#   busy      that of a run that is active      later     that of a run that this one waits for
#   upload    an upload, just found whole       earlier   one that nobody has checked; SOURCE is empty if unknown
#   here      a path of the login node, which hpckit takes to be one on the cluster
give_input() {
  check_arguments "$# == 7"
  local record=$run/input-records/$1 name=$2 is_renewed=$3 kind=$4 source=$5 linked_version=$6 recorded_source=''
  mkdir -p "${record%/*}" && cd "$run/shared" || input_problem "can't write to $run" || return
  [[ ! -s $record.source ]] || { read -r -d '' _ && IFS= read -r -d '' recorded_source; } <"$record.source"
  source=${source:-$recorded_source}
  rm -f "$record.guessed" "$record.maker" "$record.other"
  case $kind in
    here) kind=path && { : >"$record.guessed" || input_problem "can't write to $run" || return; } ;;
    run | busy | later) if [[ -z $7 ]]; then follow_chdir; else choose_source "$7"; fi ;;
  esac
  if [[ -n $linked_version && -L $name && -z $recorded_source ]]; then
    restore_linked_upload
  elif [[ -e $record.listing ]] && has_same_source && ! is_outdated; then
    restore_input
  elif [[ $kind == earlier ]]; then
    input_problem "its records have been purged, so it may not be whole. $(how_to_renew)"
  elif ! recall_code; then
    return 1
  elif [[ ! -e $source && $kind != later ]]; then
    input_problem "$source doesn't exist on the cluster$(hint_at_points)"
  elif ! clear_input || ! printf '%s\0' "$name" "$source" >"$record.source"; then
    input_problem "can't write to $run"
  elif [[ $kind == later ]]; then
    if [[ $source == "$workdir"/runs/* ]]; then
      input_note "it is copied when the job starts, or is read-only if it is above $((copy_limit >> 30)) GiB"
    else
      input_note "it is taken when the job starts: a link to $source, if that is a folder or above $((copy_limit >> 30)) GiB"
    fi
    : >"$record.later"
  else
    take_input
  fi
}

# choose_source OTHER: of a run that is yet to end, the job chooses.
choose_source() {
  local first=$source
  [[ ! -e $first ]] || return 0
  source=$1
  follow_chdir 2>/dev/null
  [[ $kind != later ]] || printf '%s\0' "$source" >"$record.other"
  [[ $kind != later && -e $source ]] || { source=$first && rm -f "$record.maker"; }
}

# The files of a run with `chdir` lie in that folder, and so are paths on the cluster like any other.
follow_chdir() {
  local path=${source#"$workdir"/runs/} owner folder
  owner=$workdir/runs/${path%%/*}
  [[ -s $owner/chdir && $source/ == "$owner"/shared/* ]] && IFS= read -r folder <"$owner/chdir" || return 0
  [[ $source == "$owner"/shared || ! -e $source || -e $folder${source#"$owner"/shared} ]] || return 0 # A rerun point's own.
  source=$folder${source#"$owner"/shared}
  echo "${owner##*/}" >"$record.maker"
  [[ $kind == later || ! -d $source ]] || input_note "linked, so a job that writes there changes $source"
}

# A source in another run's folder may be code that `clean --code` has freed, or is about to.
recall_code() {
  local present=$source runs path owner last='' reply
  [[ $kind != upload && $kind != earlier ]] || return 0
  while [[ $present == /?* && ! -e $present ]]; do present=${present%/*}; done
  runs=$(readlink -f -- "$workdir/runs") present=$(readlink -f -- "$present")
  for path in "${source#"$workdir"/runs/}" "${present#"$runs"/}"; do
    owner=$workdir/runs/${path%%/*}
    [[ $path != /* && -d $owner/submissions && $owner != "$run" && $owner != "$last" ]] || continue
    last=$owner
    # A clean that is under way has not seen this submission.
    echo "${run##*/}/${home##*/}" 2>/dev/null >>"$owner/.hpckit-takers"
    reply=$(restore_code "$owner" lacks_freed_code 2>&1) ||
      input_problem "it needs the freed code of run ${owner##*/}, which can't come back: $reply" || return
    [[ -z $reply ]] || input_note "the freed code of run ${owner##*/} is back in its folder"
  done
}

# For `restore_code`: whether the source is missing, held freed files, or has links, which may lead to some.
lacks_freed_code() {
  local shared
  [[ ! -f $source ]] || return
  [[ -d $source && -z $(find -H "$source" -type l 2>/dev/null | head -n 1) ]] || return 0
  shared=$(readlink -f -- "$owner/shared")
  [[ $shared/ == "$present"/* ]] ||
    as_lines d <"$owner/.hpckit-freed" | cut -d $'\002' -f 2- | LC_ALL=C grep -axF -- ".${present#"$shared"}" >/dev/null
}

hint_at_points() {
  local owner=${source#"$workdir"/runs/}
  [[ $kind == path || ! -d $workdir/runs/${owner%%/*}/points ]] ||
    echo "; a point's file is run:RUN/STEP/POINT/PATH, and \`hpckit status ${owner%%/*}\` lists the points"
}

has_same_source() { [[ $source == "${recorded_source:-$source}" ]]; }

how_to_renew() { echo "To take it as it is now, add --set inputs.$name=PATH"; }

# Whether the source is newer than a copy that no job has changed.
is_outdated() {
  [[ $kind == later || ($kind =~ ^(path|run|busy)$ && -n $(find -H "$source" ! -type d -newer "$record.listing" 2>/dev/null | head -n 1)) ]] ||
    return
  if compare_with "$record.listing" "./$name" | grep -aE '^(changed|new) ' >/dev/null; then
    input_note "the run goes on with its own copy, which it has changed, and not with the newer $source"
    return 1
  fi
  input_note "$source is newer than the run's copy, and replaces it"
}

# Makes room for another source. What a job has made of the old one, such as a cache, must not pass for the new one's.
clear_input() {
  local aside
  rm -rf "$record.later" "$record.lock" "$record.deleted"
  if [[ -e $record.listing ]]; then
    remove_unchanged "$record.listing" "./$name" && rm -f "$record.listing" || return
  elif [[ -L $name ]]; then
    rm -f -- "$name" || return
  elif has_same_source && ((!is_renewed)); then
    # Its listing has been purged. What is here stays, and the rest is filled in.
    return
  fi
  exists "./$name" || return 0
  aside=$(set_aside "./$name") && input_note "what the run had there is now $aside"
}

# Fills in what a purge has taken from the run's copy.
restore_input() {
  local missing
  missing=$(lost_from "$record.listing" "./$name" | some_of)
  [[ -n $missing ]] || return 0
  recall_code || return
  [[ ! -e $source ]] || take_input || return
  if [[ $kind == upload || -z $(lost_from "$record.listing" "./$name") ]]; then
    input_note "it had lost $missing, and is whole again"
  else
    input_problem "it has lost $missing, and so has its source. $(how_to_renew)"
  fi
}

# A run that an earlier hpckit submitted links to the upload itself, and has no list of its files.
restore_linked_upload() {
  local linked stage=$run/.hpckit-partial-input
  linked=$(readlink -- "$name")
  if [[ $linked != */"$linked_version"/* || $kind != upload ]]; then
    [[ -e $linked ]] || input_problem "$linked has been purged. $(how_to_renew)" || return
    input_note "can't tell whether a purge has left it whole, since this machine's copy differs"
    return
  fi
  { mkdir -p "$stage" "${linked%/*}" && link_tree "$source" "$stage/${linked##*/}" && move_in "$stage" "${linked%/*}"; } ||
    input_problem "can't write to $linked"
  drop_stage "$stage"
}

# refuse_shipped_inputs FOLDER: the code there must leave the inputs' names free.
refuse_shipped_inputs() {
  local name problems=''
  for name in "${input_names[@]}"; do
    [[ ! -L $1/$name ]] || rm -f -- "$1/$name"
    [[ ! -e $1/$name ]] || rmdir -- "$1/$name" 2>/dev/null ||
      problems+="inputs.$name: the code has a file of that name too; exclude it"$'\n'
  done
  [[ -z $problems ]] || refuse 2 "${problems%$'\n'}"
}
