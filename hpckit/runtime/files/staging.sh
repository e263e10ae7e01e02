# Puts files among those of a job without harming any. It needs transfer/listing.sh.
#
# Files are made ready in a staging folder, listed there, and then moved in. That listing later tells which files
# hpckit put there and finds unchanged, and only those may be replaced or deleted.

copy_limit=$((1 << 30)) copy_count=10000 # The bytes and files of a copy that one input, or one point, may get.
with_modes=''

# as_lines [d]: the files and links of the listing on the input, or else its folders, as "KIND SIZE MTIME LINK\2PATH".
# A newline in a name becomes \1. A damaged record is left out. With `with_modes` set, the mode follows the KIND.
as_lines() {
  LC_ALL=C tr '\n\0' '\001\n' | LC_ALL=C awk -v folders="${1-}" -v modes="$with_modes" 'NR % 2 { head = $0; next }
    { split(head, facts, " "); sub(/^[^ ]* [^ ]* [^ ]* [^ ]* /, "", head) }
    facts[1] !~ /^.$/ || facts[2] !~ /^[0-9]+$/ { next }
    (facts[1] == "d") == (folders != "") { print facts[1] (modes ? facts[2] : ""), facts[3], facts[4], $0 "\002" head }'
}

as_paths() { LC_ALL=C tr '\n\001' '\0\n'; }

# compare_with LISTING PATH...: sorts the listed files by what PATH... holds now. Prints "same PATH", "changed PATH" or
# "missing PATH" for each, and "new PATH" for the others.
compare_with() {
  { as_lines <"$1" && echo && { list_paths "${@:2}" 2>/dev/null || :; } | as_lines; } |
    LC_ALL=C awk -F '\002' '$0 == "" { now = 1; next }
      !now { listed[$0]; names[$2]; next }
      { print ($0 in listed ? "same" : $2 in names ? "changed" : "new"), $2; seen[$2] }
      END { for (name in names) if (!(name in seen)) print "missing", name }'
}

# only KIND: those paths of a comparison, a line for each.
only() { LC_ALL=C awk -v kind="$1" '$1 == kind { print substr($0, length(kind) + 2) }'; }

# lost_from LISTING PATH: the missing files, but for those that NAME.deleted, beside NAME.listing, lays to a job.
lost_from() {
  { cat "${1%.listing}.deleted" 2>/dev/null; echo; compare_with "$@" | only missing; } |
    LC_ALL=C awk '$0 == "" { now = 1; next } !now { deleted[$0]; next } !($0 in deleted)'
}

# drop_deleted LISTING STAGE: what a job has deleted must not come back.
drop_deleted() {
  [[ ! -s ${1%.listing}.deleted ]] || as_paths <"${1%.listing}.deleted" | (cd "$2" && xargs -0 rm -f --)
}

# some_of: the first few lines, for a message.
some_of() {
  LC_ALL=C awk 'NF { sub(/^\.\//, ""); gsub(/[\001-\037\177]/, "?"); if (++count <= 3) names = names (count > 1 ? ", " : "") $0 }
    END { if (count) print names (count > 3 ? " and " count - 3 " more" : "") }'
}

# remove_unchanged LISTING PATH...: deletes the listed files that are as they were, and the folders that this empties.
remove_unchanged() {
  { compare_with "$@" | only same | as_paths && printf './.none/.none\0'; } | xargs -0 rm -f -- || return
  as_lines d <"$1" | cut -d $'\002' -f 2- | LC_ALL=C sort -r | as_paths | xargs -0 rmdir -- 2>/dev/null
  return 0
}

exists() { [[ -e $1 || -L $1 ]]; }

is_folder() { [[ -d $1 && ! -L $1 ]]; }

# move_in STAGE FOLDER [ON_CLASH]: moves all that FOLDER lacks. Of a name that both have, it asks `ON_CLASH STAGED
# PRESENT`, which succeeds if it has made room.
move_in() {
  local staged present moves=()
  for staged in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    exists "$staged" || continue
    present=$2/${staged##*/}
    if is_folder "$staged" && is_folder "$present"; then
      move_in "$staged" "$present" "${3-}" || return
    elif ! exists "$present" || "${3:-false}" "$staged" "$present"; then
      moves+=("$staged")
    fi
  done
  # shellcheck disable=SC2016
  ((${#moves[@]} == 0)) || printf '%s\0' "${moves[@]}" | xargs -0 sh -c 'exec mv -- "$@" "$0"' "$2/"
}

# old_path PATH: a free one beside it.
old_path() {
  local number=1
  while exists "$1.old$number"; do number=$((number + 1)); done
  echo "$1.old$number"
}

# set_aside PATH: gives it a name that is free, and prints that.
set_aside() {
  local old
  old=$(old_path "$1") && mv -- "$1" "$old" && echo "${old##*/}"
}

drop_stage() {
  rm -rf -- "$1" 2>/dev/null || { chmod -R u+rwX -- "$1" && rm -rf -- "$1"; }
}

# make_read_only RUN PATH...: for a run's files that others link to. The paths are from RUN, which notes them.
make_read_only() (
  cd -- "$1" && find "${@:2}" -type f -perm -200 -print0 -exec chmod a-w {} + >>read-only
)

# make_writable RUN: undoes that, since the run is about to write again. A file that another run shares is first
# replaced by a copy.
make_writable() (
  local path draft=.hpckit-partial-$$
  cd -- "$1" && [[ -e read-only ]] || exit 0
  while IFS= read -r -d '' path; do
    [[ -f $path && ! -L $path ]] || continue
    if [[ -n $(find "$path" -links +1) ]]; then
      { cp -p -- "$path" "$draft" && mv -f -- "$draft" "$path"; } || { rm -f "$draft" && exit 1; }
    fi
    chmod u+w "$path" || exit
  done <read-only
  rm -f read-only
)
