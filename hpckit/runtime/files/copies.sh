# steps/STEP/POINT.copies lists the copies of shared files that a running point has, and POINT.bases what those that it
# has changed or deleted were copied from. POINT.links lists the copied links that an ended point keeps.
# It needs staging.sh, and `run`.

# relink_copies LISTING [deletions]: the copies that the point hasn't changed give way to links, so that they take no room, pass
# for no output, and are copied anew at its next start. With `deletions`, those that are gone stay so.
relink_copies() (
  local kind path folder='' targets=() point=${1#"$run"/steps/}
  IFS= read -r -n 1 kind <"$1"
  if ! cd "$run/points/${point%.copies}" 2>/dev/null; then
    :
  elif [[ $kind == c ]]; then # The copying was cut short, and the point never started.
    as_lines <"$1" | tail -n +2 | cut -d $'\002' -f 2- | as_paths | xargs -0 rm -f -- || exit
  else
    while IFS= read -r -d '' path; do
      kind=${path%% *} path=${path#* }
      if [[ $kind == missing ]]; then
        [[ -z ${2-} ]] || printf '%s\0' "$path" "deleted $(base_of "$path")" >>"${1%.copies}.bases"
      # A copy that was renamed may have the size and time of the one that it replaced.
      elif [[ $kind == changed ]] || ! { [[ -L $path ]] || cmp -s -- "$path" "$run/shared/$path"; }; then
        note_base "${1%.copies}.bases" "$path"
      elif [[ -L $path && $(readlink -- "$path") != /* ]]; then # It may lead to a file that the point has written.
        list_paths "$path" >>"${1%.copies}.links" || exit
      else
        [[ ${path%/*} == "$folder" ]] || { link_targets && folder=${path%/*} targets=(); } || exit
        shared_target "${path#./}"
        targets+=("$target")
      fi
    done < <(compare_with "$1" . | LC_ALL=C grep -aE '^(same|changed|missing) ' | as_paths)
    link_targets || exit
  fi
  rm -f "$1"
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

# shared_target PATH: sets `target` to what a point's link at this path holds.
shared_target() {
  local slashes=${1//[!\/]/} up=../
  target=../../../${slashes//\//$up}shared/$1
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
