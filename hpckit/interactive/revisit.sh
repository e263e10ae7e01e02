# copy_again RUN_FOLDER STEP POINT: an ended point's links to shared files become copies again, so that a write stays its own.
# The listing tells `fetch` and a resume that they are no outputs. Files that were too large to copy are read-only.
copy_again() {
  check_arguments "$# == 3"
  local run=$1 link target draft=.hpckit-partial-$$
  mkdir -p "$run/points/$2/$3" && cd "$run/points/$2/$3" || exit
  while IFS= read -r -d '' link; do
    if [[ -L $link ]]; then
      is_own_link "${link#./}" "$(readlink -- "$link")" && [[ -f $link ]] || continue
      [[ $target == */.hpckit-seen/* || (-w $link && ! -L $run/shared/$link) ]] || continue
    else
      is_hard_link "$link" || continue
    fi
    cp -p -- "$link" "$draft" && chmod u+w "$draft" && mv -f -- "$draft" "$link" && list_paths "$link" >>"$run/steps/$2/$3.copies" ||
      { rm -f "$draft"; refuse 1 "can't copy $link for the point: is the disk full?"; }
  done < <(find . '(' -type l -o -type f -links +1 ')' -print0)
}
