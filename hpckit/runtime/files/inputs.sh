# Puts an input into a run's shared folder: on the login node, or in the job if it is yet to be made. These functions
# work on the caller's `name`, `source`, `kind` (see give_input), and `record`, which is input-records/KEY.
#
# A folder of the cluster's is a link. All else is the run's own copy or, if that would be too large, its own tree
# of hard links to read-only files. Under input-records/, KEY.source has an input's name and source, KEY.listing the
# files as they were put in place, KEY.deleted those that jobs have deleted, KEY.later marks one that is yet to be
# taken, KEY.other has where else that may lie, KEY.guessed one that compute nodes may not have, and KEY.maker names the run with `chdir` that it is from.

input_problems=''

input_problem() {
  input_problems+="inputs.$name: $1"$'\n'
  return 1
}

input_note() { echo "inputs.$name: $1" >&2; }

# Puts in place whatever the run's folder lacks of the source.
take_input() {
  local stage=$run/.hpckit-partial-$$.$RANDOM runs status=0 depth=0
  runs=$(readlink -f -- "${run%/*}")
  mkdir -p -- "$stage/$name" && rmdir -- "$stage/$name" && stage_input "$source" "$stage/$name" || status=1
  drop_deleted "$record.listing" "$stage"
  if ((status == 0)) && [[ -e $stage/$name && ! -L $stage/$name ]]; then
    (cd "$stage" && list_paths "./$name") >"$stage.listing" && cat "$stage.listing" >>"$record.listing" || status=1
  fi
  # The folder that leads to the input may be a link.
  ((status)) || { mkdir -p -- "$(dirname -- "$name")" && move_in "$(dirname -- "$stage/$name")" "$(dirname -- "./$name")"; } || status=1
  drop_stage "$stage" && rm -f "$stage.listing"
  ((status == 0)) || input_problem "can't copy $source to $run: is the disk full, or the quota used up?" || return
  grep -sqxF -- "$source" "$run/input-paths" || echo "$source" >>"$run/input-paths"
}

# stage_input SOURCE STAGED
stage_input() {
  local real
  real=$(readlink -f -- "$1") || return
  if [[ $kind == upload || $kind == earlier ]]; then
    stage_upload "$2"
  elif [[ $real != "$runs"/*/* ]] || [[ $kind == path && ! -f $real ]]; then
    stage_cluster_path "$1" "$2"
  else
    stage_run_output "$2"
  fi
}

stage_upload() {
  local bytes=$copy_limit count=$copy_count
  # A folder's files stay read-only at any size, so that a job acts alike on its trial data and on all of it.
  [[ ! -d $real ]] || ((EUID == 0)) || bytes=$((64 << 20)) count=1000
  if is_small "$real" "$bytes" "$count"; then
    cp -pPR -- "$real" "$1" && { [[ -d $real ]] || chmod u+w "$1"; }
  else
    [[ -d $real ]] || input_note "it is too large to copy for each run, so it is read-only"
    link_tree "$real" "$1"
  fi
}

stage_cluster_path() {
  local maker
  if [[ -f $real && -s $record.maker ]] && read -r maker <"$record.maker" && [[ $real -ot $runs/$maker/cluster ]]; then
    input_note "$1 is older than run $maker, which has probably not written it"
  fi
  if [[ -f $real ]] && is_small "$real"; then
    input_note "the run gets its own copy, so $1 stays as it is"
    cp -p -- "$real" "$2"
  else
    [[ ! -f $real || ! -w $real ]] || input_note "it is too large to copy, so a job that writes to it changes $1"
    ln -s -- "$1" "$2"
  fi
}

stage_run_output() {
  local owner=${real#"$runs"/}
  owner=$runs/${owner%%/*}
  if [[ -f $real && $real == "$owner"/shared/* && -e $owner/code.listing ]] &&
    [[ -n $(cd "$owner/shared" && compare_with "$owner/code.listing" "./${real#"$owner"/shared/}" | only same) ]]; then
    input_note "no job of run ${owner##*/} has written ${real##*/}, so this is the file that was shipped with its code"
  fi
  # An active run must stay able to write, and to root nothing is read-only.
  if [[ $kind == run ]] && ((EUID)) && ! is_small "$real" && cp -PRl -- "$real" "$1" 2>/dev/null; then
    input_note "it is too large to copy, so it is read-only, here and in run ${owner##*/}"
    make_read_only "$owner" "./${real#"$owner"/}" || return
  else
    drop_stage "$1" && cp -pPR -- "$real" "$1" && chmod -R u+w "$1" || return
  fi
  [[ ! -d $1 ]] || follow_links "$real" "$1"
}

# follow_links SOURCE STAGED: a link that leaves the folder would lead elsewhere from here, or into the source.
follow_links() {
  local link target
  while IFS= read -r -d '' link; do
    [[ $(readlink -- "$link") =~ ^/|\.\. ]] && target=$(readlink -f -- "$1/${link#"$2"/}") && [[ -e $target ]] || continue
    rm -f -- "$link" || return
    if [[ $target == "$runs"/*/* && $1/ != "$target"/* && $depth -lt 3 ]]; then
      depth=$((depth + 1)) stage_input "$target" "$link"
    else
      ln -s -- "$target" "$link"
    fi || return
  done < <(find "$2" -type l -print0)
}

# is_small PATH [BYTES FILES]
is_small() {
  list_paths "$1" 2>/dev/null | as_lines |
    awk -v bytes="${2:-$copy_limit}" -v count="${3:-$copy_count}" '(sum += $2) > bytes || NR > count { exit 1 }'
}

# Some file systems have no hard links.
link_tree() {
  cp -pPRl -- "$1" "$2" 2>/dev/null || { drop_stage "$2" && cp -pPR -- "$1" "$2"; }
}
