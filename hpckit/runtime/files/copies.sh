# steps/STEP/POINT.copies lists the copies of shared files that a running point has, and POINT.bases what those that it
# has changed or deleted were copied from. POINT.links lists the unchanged copies that an ended point keeps.
# .hpckit-seen/N has the Nth version of each shared file that points have had, read-only. It needs staging.sh, and `run`.

# relink_copies LISTING [deletions]: the copies that the point hasn't changed give way to links, so that they take no room, pass
# for no output, and are copied anew at its next start. With `deletions`, those that are gone stay so.
relink_copies() (
  local kind point=${1#"$run"/steps/}
  IFS= read -r -n 1 kind <"$1"
  if ! cd "$run/points/${point%.copies}" 2>/dev/null; then
    :
  elif [[ $kind == c ]]; then # The copying was cut short, and the point never started.
    as_lines <"$1" | tail -n +2 | cut -d $'\002' -f 2- | as_paths | xargs -0 rm -f -- || exit
  else
    relink_listed "$1" "${point%/*}" "${2-}" || exit
  fi
  rm -f "$1"
)

# relink_listed LISTING STEP DELETIONS: in the point's folder. The copies that stay as they are gather in `staying`.
relink_listed() {
  local line path start bases=${1%.copies}.bases folder='' targets=() staying=() is_handed_on='' large=''
  # A later step may do anything to the point's files, so the small ones stay copies. A large one becomes a hard link,
  # which can be copied, moved and packed. To root nothing is read-only, so a write would go through that.
  if is_needed_later "$2"; then
    is_handed_on=1
    ((EUID == 0)) || large=$'\n'$(as_lines <"$1" | awk -F '\002' '{ split($1, facts, " ") } facts[2] > 2 ^ 22 { print $2 }')$'\n'
  fi
  while IFS= read -r -d '' line; do
    path=${line#* }
    case ${line%% *} in
      missing) [[ -z $3 ]] || printf '%s\0' "$path" "deleted $(base_of "$path")" >>"$bases" ;;
      changed) keep_changed_copy "$path" ;;
      same) if [[ -L $path ]]; then relink_symlink "$path"; else relink_file "$path"; fi || return ;;
    esac
  done < <(with_modes=1 compare_with "$1" . | LC_ALL=C grep -aE '^(same|changed|missing) ' | as_paths)
  link_targets || return
  for ((start = 0; start < ${#staying[@]}; start += 200)); do list_paths "${staying[@]:start:200}" >>"${1%.copies}.links" || return; done
}

# keep_changed_copy PATH: the change may also be the link that an earlier try has made.
keep_changed_copy() {
  if is_hard_link "$1"; then
    staying+=("$1")
  elif [[ ! -L $1 ]] || ! is_own_link "${1#./}" "$(readlink -- "$1")"; then
    note_base "$bases" "$1"
  fi
}

# relink_symlink PATH: a relative one may lead to a file that the point has written.
relink_symlink() { if [[ $(readlink -- "$1") == /* ]]; then add_link "$1" shared; else staying+=("$1"); fi; }

# relink_file PATH: a copy that was renamed may have the size and time of the one that it replaced, so its bytes decide.
relink_file() {
  local version is_known
  if ! find_version "$1" && ! cmp -s -- "$1" "$run/shared/$1"; then
    note_base "$bases" "$1"
  elif [[ -n $is_handed_on && $large != *$'\n'"$1"$'\n'* ]] || ! { ((is_known)) || add_version "$1"; }; then
    staying+=("$1")
  elif [[ -z $is_handed_on ]]; then
    add_link "$1" ".hpckit-seen/$version" || return
  else # If there are no hard links, the copy stays.
    ln -f -- "$run/.hpckit-seen/$version/$1" "$1" 2>/dev/null
    staying+=("$1")
  fi
  return 0
}

# is_needed_later STEP
is_needed_later() {
  local steps=("$run"/steps/*/)
  ((${#steps[@]} > 1)) && grep -sqE "\"needs(_end)?\": \[[^]]*\"$1\"" "$run/run.json"
}

# is_hard_link PATH: to one of its versions.
is_hard_link() {
  local seen
  for seen in "$run"/.hpckit-seen/*/; do [[ -L $1 || ! $1 -ef $seen$1 ]] || return 0; done
  return 1
}

# find_version PATH: sets `version` to the one that this file is. If it is none, that is the next free one.
find_version() {
  local seen
  version=0 is_known=0
  while version=$((version + 1)) && seen=$run/.hpckit-seen/$version/$1 && [[ -e $seen ]]; do
    [[ $1 -nt $seen || $1 -ot $seen ]] || ! cmp -s -- "$1" "$seen" || { is_known=1 && return; }
  done
  return 1
}

# add_version PATH: as `version`, unless another point gets there first.
add_version() {
  local seen=$run/.hpckit-seen/$version/$1 draft=$run/.hpckit-partial-seen.$HOSTNAME.${BASHPID:-$$}
  if { [[ -d ${seen%/*} ]] || mkdir -p -- "${seen%/*}"; } && cp -p -- "$1" "$draft" && chmod a-w "$draft"; then
    mv -n -- "$draft" "$seen"
    [[ -e $draft ]] || return 0
  fi
  rm -f -- "$draft"
  find_version "$1"
} 2>/dev/null

# add_link PATH ORIGIN: adds to `targets`, which are linked together for as long as they lie in one folder.
add_link() {
  shared_target "${1#./}" "$2"
  if ((${#targets[@]})) && [[ ${target%/*} != "${targets[0]%/*}" ]]; then link_targets && targets=() || return; fi
  folder=${1%/*} targets+=("$target")
}

# note_later_changes LISTING: what a later step has made of a kept copy gives way to a new shared file, as a point's own does.
note_later_changes() (
  local path point=${1#"$run"/steps/}
  cd "$run/points/${point%.links}" 2>/dev/null || exit 0
  while IFS= read -r -d '' path; do
    [[ -L $path ]] || note_base "${1%.links}.bases" "$path"
  done < <(compare_with "$1" . | only changed | as_paths)
)

# drop_kept_links LISTING FOLDER: so that they are copied anew, as the shared folder has them now.
drop_kept_links() {
  [[ -e $1 ]] || return 0
  [[ ! -d $2 ]] || (cd "$2" && remove_unchanged "$1" .) && rm -f "$1"
}

# note_base BASES PATH
note_base() { printf '%s\0' "$2" "$(base_of "$2")" >>"$1"; }

# base_of PATH: a checksum of the shared file, or of where the input of that name came from. Nothing if it is gone.
base_of() {
  local file name
  if [[ -f $run/shared/$1 ]]; then
    cksum <"$run/shared/$1"
    return
  fi
  for file in "$run"/input-records/*.source; do
    if [[ -s $file ]] && IFS= read -r -d '' name <"$file" && [[ ./$name == "$1" ]]; then cksum <"$file"; fi
  done
}

# shared_target PATH [ORIGIN]: sets `target` to what a point's link at this path holds.
shared_target() {
  local slashes=${1//[!\/]/} up=../
  target=../../../${slashes//\//$up}${2:-shared}/$1
}

# is_own_link PATH TARGET: whether hpckit has made a point's link at this path.
is_own_link() {
  local version=${2#*/.hpckit-seen/}
  shared_target "$1"
  [[ $2 == "$target" ]] || { shared_target "$1" ".hpckit-seen/${version%%/*}" && [[ $2 == "$target" ]]; }
}

# link_targets: makes the links to `targets` in `folder`. Where the file system allows it, all points' links to one
# target are names of a single link in .hpckit-links, and so cost no inodes.
link_targets() {
  ((${#targets[@]})) || return 0
  local target store=${targets[0]%/*} start originals absent
  while [[ $store == ../* ]]; do store=${store#../}; done
  store=${store//[%]/%25} && store=$run/.hpckit-links/${store//\//%2F}
  for ((start = 0; start < ${#targets[@]}; start += 200)); do
    originals=() absent=()
    for target in "${targets[@]:start:200}"; do
      originals+=("$store/${target##*/}")
      [[ -L $store/${target##*/} ]] || absent+=("$target")
    done
    ((${#absent[@]} == 0)) || { mkdir -p -- "$store" && ln -s -- "${absent[@]}" "$store/"; } 2>/dev/null
    ln -Pf -- "${originals[@]}" "$folder/" 2>/dev/null || ln -sf -- "${targets[@]:start:200}" "$folder/" || return
  done
}
