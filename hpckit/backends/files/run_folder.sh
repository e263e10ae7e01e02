# Reads one run's folder, for run_folder.py. A place is `run` or `work`, and a path from there.

# enter_run RUN CHDIR: `work` is the folder that its jobs share. CHDIR counts only if the run's own note has been purged.
enter_run() {
  check_arguments "$# == 2"
  run=$workdir/runs/$1 work=${2:-$workdir/runs/$1/shared} freed=''
  [[ ! -s $run/chdir ]] || IFS= read -r work <"$run/chdir"
  [[ ! -e $run/.hpckit-freed ]] || freed=';freed'
  [[ -d $run ]]
}

# find_place run|work PATH: sets `path`.
find_place() {
  if [[ $1 == run ]]; then path=$run/$2; else path=$work/$2; fi
  [[ $1 == run || -z $2 || ! -e $run/shared/$2 ]] || path=$run/shared/$2 # With `chdir`, what the run keeps itself.
  [[ -z $(note_closed "${path%/}" | tr -d '\0') && (-r $path || ! -e $path) ]] || refuse 1 "you may not read it"
}

# list_entries PLACE PATH: a line with `missing`, `file` or `folder`, and then the records.
list_entries() {
  check_arguments "$# == 2"
  local path
  find_place "$@"
  if [[ $1$2 == run ]]; then
    echo folder
    pick_run_dir_files
    ((${#picked[@]} == 0)) || { cd -- "$run" && list_paths -L "${picked[@]/#"$run"/.}" -prune; }
  elif [[ -d $path ]]; then
    echo "folder$freed"
    cd -- "$path" && list_paths -L . -mindepth 1 -maxdepth 1 2>/dev/null # Of a loop of links, it lists the others.
    [[ $1$2 == work ]] || return 0
    [[ $work == "$run/shared" ]] || ! cd -- "$run/shared" 2>/dev/null || list_paths . -mindepth 1 -maxdepth 1
    cd -- "$run" && pick_run_dir_files
    ((${#picked[@]} == 0)) || printf 'd 755 0 0 ./run-dir\0\0'
    [[ ! -d points ]] || list_paths ./points -prune
  elif [[ -e $path || -L $path ]]; then
    echo file
    list_paths -L "$path" -prune
  else
    echo "missing$freed"
  fi
}

# read_file PLACE PATH START SIZE: a line with `missing`, or with where the piece begins and the file's size; then the piece.
read_file() {
  check_arguments "$# == 4"
  local path start=$3 size
  find_place "$1" "$2"
  [[ -e $path ]] || { echo "missing$freed" && return; }
  [[ -f $path ]] || refuse 1 "it is no plain file; \`hpckit ls\` lists a folder"
  size=$(wc -c <"$path") || exit
  ((start >= 0)) || start=$((size + start > 0 ? size + start : 0))
  echo "$start $size"
  ((size <= start)) || { tail -c "+$((start + 1))" "$path" 2>/dev/null || :; } | head -c "$4"
}

# list_code SUBMISSION: the records of its archives, if none is gone.
list_code() {
  check_arguments "$# == 1"
  ! is_whole "$run/submissions/$1/code" "$workdir/code" || list_paths "$run/submissions/$1/code"
}

# annotate LINE: the line before it may have been cut short by a full disk.
annotate() {
  check_arguments "$# == 1"
  [[ -z $1 ]] || printf '\n%s\n' "$1" >>"$run/.hpckit-annotations" || exit
  echo
  [[ ! -e $run/.hpckit-annotations ]] || cat "$run/.hpckit-annotations"
}
