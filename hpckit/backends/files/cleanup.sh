# For transfer/remote.sh. Paths are from the work folder, and hpckit chose all their names.

# in_workdir WORKDIR SHELL: without a work folder there is nothing to say or do.
in_workdir() {
  check_arguments "$# == 2"
  [[ ! -e $1 ]] || (cd -- "$1" && eval "$2")
}

# list_workdir: lines that say what the work folder holds, and what each run refers to.
list_workdir() {
  local run path last
  echo "now $(date +%s)"
  for run in runs/*; do
    last=0
    for path in "$run"/submissions/*; do
      [[ ${path##*/} == *[^0-9]* ]] || ((10#${path##*/} <= last)) || last=${path##*/}
    done
    [[ -L $run || ! -d $run ]] || echo "run ${run#runs/} $last"
  done
  local id='[a-z0-9]{10}' key='[0-9a-f]{20}'
  printf '%s\0' runs/*/{input-paths,input-records/*.source} runs/*/submissions/*/{submission.json,*.sh,*/settings} /dev/null |
    xargs -0 grep -saoHE "run:$id|runs/$id|$id/steps/|inputs/$key/$key"
  printf '%s\0' runs/*/.hpckit-freed /dev/null | xargs -0 grep -saoHE "code/$key\\.tar\\.gz"
  printf '%s\0' runs/*/venvs/* /dev/null | xargs -0 grep -saH ''
  echo "@@stored"
  set -- code/*.tar.gz inputs/*/* envs/* runs/*/submissions/*/submission.json
  printf '%s\0' "$@" . | xargs -0 bash -p -c "$(declare -f list_paths)"'; list_paths "$@" -prune' bash
  return 0
}

# locate RUNS FOLDER...: for each folder, a line with what it lies in, such as runs/ID/shared: by its name, and by where
# that leads. It need not exist yet. A folder in the `chdir` of one of RUNS counts as in that run.
locate() {
  check_arguments "$# >= 1"
  local folder path above name
  for folder in "${@:2}"; do
    [[ $folder != \$HOME* ]] || folder=$HOME${folder#\$HOME}
    while [[ $folder == /?* && ! -e $folder ]]; do folder=${folder%/*}; done
    for path in "$folder" "$(readlink -f -- "$folder")"; do
      above=$path
      while [[ $above == /* ]]; do
        for name in runs inputs envs; do
          [[ ! $above -ef $name ]] || printf '%q ' "$name${path#"$above"}"
        done
        for name in $1; do
          [[ ! -f runs/$name/chdir || ! $above -ef $(<"runs/$name/chdir") ]] || printf 'runs/%s ' "$name"
        done
        above=${above%/*}
      done
    done
    echo
  done
}

# disk_usage PATH...: KiB and the path. A file with several names counts once.
disk_usage() {
  printf '%s\0' "$@" | xargs -0 du -sk 2>/dev/null
  return 0
}

# discard PATH...: take them out of sight at once, so that nothing half deleted keeps its name.
discard() {
  local path
  for path; do
    # With no room even for a folder, there is still room to delete.
    { mkdir -p trash && mv -- "$path" "trash/${path//\//.}.$RANDOM"; } 2>/dev/null || erase "$path" || return
  done
}

# discard_run ID LAST_SUBMISSION: replies with its path if it has to stay.
discard_run() {
  check_arguments "$# == 2"
  if [[ -e runs/$1/submissions/$(($2 + 1)) ]]; then
    echo "runs/$1"
  else
    discard "runs/$1" && rm -f -- "secrets/$1".*
  fi
}

erase() {
  rm -rf -- "$@" 2>/dev/null || { chmod -R u+rwX -- "$@" 2>/dev/null; rm -rf -- "$@"; }
}

# empty_trash: also what an interrupted clean-up left.
empty_trash() {
  local folder
  erase trash/{runs,inputs,envs,code}.* || return
  for folder in inputs/*/latest; do
    [[ -e $folder ]] || rm -f -- "$folder"
  done
  rmdir trash inputs/*/ 2>/dev/null
  return 0
}
