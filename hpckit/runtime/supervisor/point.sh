# A sweep's point works in a folder of its own, which mirrors the shared one. It gets copies of the files and links to
# the folders, and nothing of what it is to make itself. backends/files/sharing.py writes the patterns that say which
# is which. Paths are from the shared folder, and a list of them has a newline on both sides of each.

populate_point() {
  local own=$run/points/$step/$point bases=$run/steps/$step/$point.bases bytes_left=$copy_limit files_left=$copy_count
  local stage=$own/.hpckit-partial-copies too_large=() newer_shared='' deleted=$'\n' mirrored=$'\n' nested
  export LC_ALL=C
  # If the last start was cut short, its copies never arrived.
  [[ ! -d $stage || ! -e $copies_listing ]] || relink_copies "$copies_listing"
  leave_folder
  drop_kept_links "${copies_listing%.copies}.links" "$own" || return
  ((last_submission == submission)) || retire_outdated || return
  read_bases
  drop_stage "$stage" && mkdir -p "$stage" && cd "$run/shared" && nested=$(nested_outputs) || return
  populate '' || { drop_stage "$stage"; return 1; }
  list_files "$stage" >"$copies_listing" && move_in "$stage" "$own" && drop_stage "$stage" || return
  if ((${#too_large[@]})); then
    make_read_only "$run" "${too_large[@]/#/./shared/}" || return
    echo "hpckit: too large to copy for each point, and so read-only: $(printf '%s\n' "${too_large[@]}" | some_of)" >&2
  fi
  [[ -z $newer_shared ]] || echo "hpckit: the point goes on with its own $(some_of <<<"$newer_shared"), not with the shared one" >&2
  # `status` looks for shared files that are newer than this.
  [[ -e $home/$step.began ]] || : >>"$home/$step.began"
}

# After a resume: what the point has made of a shared file moves aside if that file has changed since.
retire_outdated() {
  local path base now aside
  [[ -e $bases ]] || return 0
  while IFS= read -r -d '' path && IFS= read -r -d '' base; do
    now=$(base_of "$path")
    if [[ $base == mirrored || -z $now || $now == "${base#deleted }" ]]; then
      printf '%s\0' "$path" "$base"
    elif [[ -e $own/$path && ! -L $own/$path ]]; then
      aside=$(set_aside "$own/$path") || return
      echo "hpckit: the shared ${path#./} has changed, so the point's own is now $aside" >&2
    fi
  done <"$bases" >"$bases.new" && mv -f "$bases.new" "$bases"
}

# Sets `deleted`, the files that the point has removed, and `mirrored`, the outputs that it once shared.
read_bases() {
  local path base
  [[ ! -e $bases ]] || while IFS= read -r -d '' path && IFS= read -r -d '' base; do
    case $base in
      deleted*) deleted+=${path#./}$'\n' ;;
      mirrored) mirrored+=${path#./}$'\n' ;;
    esac
  done <"$bases"
}

# populate FOLDER [private]: FOLDER is empty, or ends with a slash. With `private`, no folder below it is shared.
populate() {
  local private=${2-} folder=$own/$1 path type size target targets=() copies=() was_linked=$'\n'
  mkdir -p -- "$folder" "$stage/$1" && drop_links "$1" || return
  for path in "$1"*/ "$1".[!.]*/ "$1"..?*/; do add_folder "${path%/}" || return; done
  while IFS=$'\002' read -r size path; do # The smallest first, so that as many as possible are copied.
    type=${size%% *} size=${size#* } path=${path#./}
    add_file "${path//$'\001'/$'\n'}" "$type" "${size%% *}"
  done < <(list_paths "./$1" -mindepth 1 -maxdepth 1 | as_lines | sort -n -k 2,2)
  link_targets || return
  # shellcheck disable=SC2016
  ((${#copies[@]} == 0)) || printf '%s\0' "${copies[@]}" | xargs -0 sh -c 'exec cp -pP -- "$@" "$0"' "$stage/$1"
}

# add_folder PATH: the point gets one of its own, or else a link is added to `targets`.
add_folder() {
  if ! is_folder "./$1" || [[ -L $own/$1 || -f $own/$1 ]]; then
    return 0
  elif [[ -n $private ]] || { is_input "$1" && is_output "$1/"; }; then
    [[ -n $private || -d $own/$1 ]] || note_base "$bases" "./$1"
    populate "$1/" private
  elif [[ ${1##*/} == __pycache__ ]]; then
    return 0 # Bytecode of one point's edits could pass for another's.
  elif is_output "$1/" && is_among "$1" "$was_linked$mirrored"; then
    # A resume has added it to the outputs, and the point's checkpoints may be in it.
    is_among "$1" "$mirrored" || printf '%s\0' "./$1" mirrored >>"$bases"
    populate "$1/" private
  elif ! is_output "$1/" && is_among "$1/" "$nested"; then
    populate "$1/" private # It may be code, such as a package of that name.
  elif is_output "$1/" || is_empty "$1"; then
    mkdir -p -- "$own/$1" # It is there to be written to.
  elif leads_to_output "$1/" || [[ -d $own/$1 ]]; then
    populate "$1/"
  else
    shared_target "$1" && targets+=("$target")
  fi
}

# add_file PATH TYPE SIZE: adds it to `copies` or to `targets`, if the point is to have it.
add_file() {
  if exists "$own/$1"; then
    [[ ! ./$1 -nt $own/$1 ]] || is_output "$1" || newer_shared+=$1$'\n'
  elif is_among "$1" "$deleted" || { [[ $2 == f && -z $private ]] && is_output "$1" && ! is_input "$1"; }; then
    return
  elif [[ $2 == l ]] || { [[ $2 == f ]] && (($3 <= bytes_left && files_left > 0)); }; then
    copies+=("./$1") bytes_left=$((bytes_left - $3)) files_left=$((files_left - 1))
  else
    shared_target "$1" && targets+=("$target") too_large+=("$1")
  fi
}

is_among() { [[ $2 == *$'\n'"$1"$'\n'* ]]; }

is_output() { [[ $1 =~ $outputs_pattern ]]; }

leads_to_output() { [[ $1 =~ $parents_pattern || $nested == *$'\n'"$1"* ]]; }

# drop_links FOLDER: those of an earlier start. A write would go through them, even if they lead nowhere.
# Their paths are added to `was_linked`.
drop_links() {
  local head link target links=()
  while IFS= read -r -d '' head && IFS= read -r -d '' link; do
    ! is_own_link "$1${head##*/}" "$link" || links+=("$own/$1${head##*/}") was_linked+=$1${head##*/}$'\n'
  done < <(list_paths "$own/$1" -mindepth 1 -maxdepth 1 -type l)
  ((${#links[@]} == 0)) || printf '%s\0' "${links[@]}" | xargs -0 rm -f --
}

is_input() {
  local name
  for name in "${input_names[@]}"; do [[ $name != "$1" ]] || return 0; done
  return 1
}

# Hidden files, such as .gitkeep, don't count.
is_empty() {
  local path
  for path in "$1"/*; do ! exists "./$path" || return; done
  ! is_input "$1"
}

# The folders further down that an output such as `results/` names, each between newlines. One search serves a batch.
nested_outputs() {
  local name found=$batch/nested draft=$batch/nested.$index.$host.$$ spared=()
  [[ -n $nested_pattern ]] || return 0
  if [[ ! -e $found ]]; then
    for name in "${input_names[@]}"; do spared+=(-path "./$name" -prune -o); done
    { find . -maxdepth 4 "${spared[@]}" -type d -print | sed 's|$|/|' | grep -aE -- "$nested_pattern" | cut -c 3-; } \
      >"$draft" && mv -f "$draft" "$found" || return
  fi
  echo && cat "$found" && echo .
}
