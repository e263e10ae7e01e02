# Removes from an ended run's shared folder the code that its archive can bring back. backends/staging/code.sh does
# that, and describes .hpckit-freed. This needs `digests`, from transfer/remote.sh.

# free_code look|free RUN LAST_SUBMISSION USER...: replies "freed RUN FILES BYTES", or "kept RUN REASON".
# The users are the ended runs that refer to this one, each as RUN/LAST_SUBMISSION.
free_code() {
  check_arguments "$# >= 3"
  local reply
  if reply=$(free_run "$@" 2>&1); then
    echo "freed $2 ${reply##*$'\n'}"
  else
    echo "kept $2 ${reply##*$'\n'}"
  fi
}

free_run() (
  local run=$workdir/runs/$2 last=$3 users=("${@:4}") home='' scratch locked=''
  local freed=$run/.hpckit-freed
  if [[ -e $run/chdir ]] || ! is_folder "$run/shared"; then refuse 0 "0 0"; fi
  [[ -e $run/code.listing ]] || refuse 1 "a purge has taken the list of its files, so hpckit can't tell them from outputs"
  cd "$run/shared" 2>/dev/null || refuse 1 "its folder can't be read"
  # Not in the work folder, whose quota may be the reason for all this.
  scratch=$(mktemp -d "${TMPDIR:-/tmp}/hpckit-code.XXXXXX") || refuse 1 "can't write to ${TMPDIR:-/tmp} to check its archive"
  trap 'drop_stage "$scratch"; [[ -z $locked ]] || rm -f "$run/.hpckit-partial-freed" "$freed.lock"' EXIT
  # A file that has another name too would free nothing, and would come back without it.
  list_paths . '(' ! -type f -o -links 1 ')' >"$scratch/present" 2>/dev/null
  [[ -n $(unchanged_lines) ]] || refuse 0 "0 0"
  require_unlinked
  unpack_own_archive
  verified_names | records_of >"$scratch/chosen" || refuse 1 "can't write to ${TMPDIR:-/tmp} to check its archive"
  if [[ $1 == free && -s $scratch/chosen ]]; then
    trap '' HUP INT PIPE TERM # Only a kill may leave the lock behind.
    lock_code "$run" 0 && locked=1
    remove_chosen
  fi
  as_lines <"$scratch/chosen" | awk '$1 == "f" { bytes += $2 } END { printf "%d %.0f\n", NR, bytes }'
)

# The lines of the present files that code.listing vouches for.
unchanged_lines() {
  { as_lines <"$run/code.listing" && echo && as_lines <"$scratch/present"; } |
    awk '$0 == "" { now = 1; next } !now { listed[$0]; next } $0 in listed'
}

require_unlinked() {
  local user
  for user in "${users[@]%/*}"; do
    [[ ! -s $run/read-only && -z $(find "$workdir/runs/$user/shared" -lname "*/${run##*/}*" 2>/dev/null | head -n 1) ]] ||
      refuse 1 "run $user links to its files"
  done
}

# Sets `home` to the submission whose code the folder has, and unpacks that.
unpack_own_archive() {
  local number id='' part
  [[ ! -s $run/code.id ]] || read -r id <"$run/code.id" # The first release left none.
  for ((number = last; number > 0; number--)); do
    home=$run/submissions/$number
    # What is freed in two goes comes back from one archive.
    [[ ! -e $freed || $(tr '\0' '\n' <"$freed" | sed -n 1p) == "from $number "* ]] || continue
    { [[ -z $id ]] || grep -sqF "\"$id\"" "$home/submission.json"; } && is_whole "$home/code" "$workdir/code" && break
  done
  ((number)) || refuse 1 "its archive is gone or incomplete, so the code could not come back"
  for part in "$home"/code/*.tar.gz; do
    gzip -t <"$part" || refuse 1 "its archive is damaged, so the code could not come back"
  done
  unpack_code "$home/code" "$scratch/code" || refuse 1 "its archive is damaged, or ${TMPDIR:-/tmp} has no room to check it"
}

# The unchanged files and links that the archive has too. Size and time don't prove it: `mv` keeps both.
verified_names() {
  local path paths=()
  { list_files "$scratch/code" | as_lines && echo && unchanged_lines; } | awk -F '\002' '$0 == "" { now = 1; next }
    { kind = substr($0, 1, 1); shape = $0; sub(/^[^ ]* [^ ]* [^ ]* /, kind, shape) }
    !now { archived[shape]; next }
    NF == 2 && !/\001/ && shape in archived { print kind, $2 }' >"$scratch/alike" || return
  # `results` reads through a link of that name.
  for path in metrics.json "$run"/points/*/*/metrics.json; do
    [[ ! -L $path ]] || paths+=("$(readlink -f -- "$path")")
  done
  ((${#paths[@]})) || only l <"$scratch/alike"
  printf '%s\n' "${paths[@]#"$(pwd -P)"}" | sed 's/^/./' >"$scratch/metrics"
  paths=()
  while IFS= read -r path; do paths+=("$path"); done < <(only f <"$scratch/alike" | grep -avxFf "$scratch/metrics")
  ((${#paths[@]})) || return 0
  # The line of an unusual name starts with a backslash. Such a file stays, as does one that can't be read.
  { (cd "$scratch/code" && digests "${paths[@]}"); echo; digests "${paths[@]}" || :; } 2>/dev/null |
    awk '$0 == "" { now = 1; next } !now { archived[$0]; next } !/^\\/ && $0 in archived { print substr($0, 67) }'
}

# The listing of the names on the input, but for those in a read-only folder, and of the folders above them.
records_of() {
  { sed 's/^/+/' && echo && tr '\n\0' '\001\n' <"$scratch/present"; } | awk '
    !now { if ($0 == "") now = 1; else wanted[substr($0, 2)]; next }
    ++count % 2 { head = $0; next }
    { path = head; sub(/^[^ ]* [^ ]* [^ ]* [^ ]* /, "", path); records[path] = head "\n" $0 }
    END {
      for (path in wanted) {
        folder = path; sub(/\/[^\/]*$/, "", folder)
        if (records[folder] !~ /^d [0-7]?7[0-7][0-7] /) continue
        do { if (!done[path]++) print records[path] } while (sub(/\/[^\/]*$/, "", path) && path != ".")
      }
    }' | as_paths
}

# A submission makes itself known and then looks for the lock. This has the lock and then looks for submissions, so one
# of the two sees the other.
remove_chosen() {
  local path taker user base draft=$run/.hpckit-partial-freed
  for path in "$run"/submissions/*; do
    [[ ${path##*/} == *[^0-9]* ]] || ((10#${path##*/} <= last)) || refuse 1 "it is still active"
  done
  while read -r taker; do
    [[ -d $workdir/runs/${taker%/*}/submissions/${taker#*/} ]] || continue
    for user in "${users[@]}"; do
      [[ ${user%/*} != "${taker%/*}" ]] || ((${taker#*/} > ${user#*/})) || continue 2
    done
    refuse 1 "run ${taker%/*} needs its files"
  done < <(cat "$run/.hpckit-takers" 2>/dev/null)
  drop_stage "$run/.hpckit-partial-code" # Of a restore that was killed.
  read -r base <"$home/code/base.name"
  # The list comes first, so whatever is gone at any moment is on it.
  {
    if [[ -e $freed ]]; then cat "$freed"; else printf 'from %s code/%s.tar.gz\0\0' "${home##*/}" "$base"; fi &&
      cat "$scratch/chosen"
  } >"$draft" && mv -f "$draft" "$freed" ||
    refuse 1 "there is no room for the list of its files; a plain \`hpckit clean\` of one run makes some"
  remove_unchanged "$scratch/chosen" . || refuse 1 "some of its files can't be deleted"
}
