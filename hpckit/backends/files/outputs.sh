# For transfer/remote.sh, which defines `picked`, `list_picked`, `list_trees` and `note_closed`.

# list_outputs MARK RUN FOLDER...: listings, each after MARK, its name and a NUL. The one named by the run's absolute
# path has what these folders hold now, where `.` stands for the run's own. The others have what hpckit put there.
# If the run's folder is gone, it prints nothing.
list_outputs() {
  check_arguments "$# >= 2"
  local mark=$1 run=$2 folder
  shift 2
  [[ $run == /* ]] || run=$PWD/$run
  if [[ ! (-d $run && -r $run && -x $run) ]]; then
    [[ $(ls -d -- "$run" 2>&1) != *'No such file'* ]] || return 0
    echo "can't read $run" >&2
    return 1
  fi
  # Points start and end meanwhile, and code is freed and restored, so those lists are read both before and after.
  print_listings input-paths code.listing .hpckit-freed "$run"/input-records/*.listing "$run"/steps/*/*.{copies,links}
  printf '%s%s\0' "$mark" "$run"
  for folder; do
    if [[ $folder == . ]]; then
      pick_run_dir_files
    elif [[ -d $run/$folder ]]; then
      picked+=("$run/$folder")
    else
      note_closed "$run/$folder"
    fi
  done
  list_picked note_all_closed && list_writes_into_uploads && print_listings .hpckit-freed "$run"/steps/*/*.copies
}

# A run that an earlier hpckit submitted links to its uploads, so what its jobs write there lies outside its folder.
list_writes_into_uploads() {
  local link key='????????????????????' newer=(-newer "$run/submissions/1/claim")
  [[ -e ${newer[1]} ]] || newer=()
  # What find can't read here, the listing before has named.
  { find "$run/shared" -lname "*/inputs/$key/$key/*" -print0 2>/dev/null || :; } | while IFS= read -r -d '' link; do
    [[ ! -e $link ]] || list_paths -H "$link" -type f "${newer[@]}" || exit
  done
}

print_listings() {
  local name
  for name; do
    name=${name#"$run"/}
    [[ -f $run/$name ]] || continue
    printf '%s%s\0' "$mark" "$name"
    cat -- "$run/$name" 2>/dev/null
  done
  return 0
}

# What jobs have written into the run's own folder.
pick_run_dir_files() {
  local path
  for path in "$run"/* "$run"/.[!.]*; do
    case ${path##*/} in
      shared | points | steps | submissions | venvs | input-records | service.* | .hpckit-*) ;;
      run.json | cluster | chdir | cancelled | code.listing | code.deleted | code.id | input-paths | read-only) ;;
      *) picked+=("$path") ;;
    esac
  done
}
