# Makes this shell one of a running job's own: it takes the folder and variables of the job's command.
# Running the job's set-up again would repeat whatever else it does, and wouldn't give the GPUs or secrets.

# The job's processes, the oldest first, without those that came in this way.
job_members() {
  local file stat
  printf '%s\n' /proc/[0-9]*/environ | xargs grep -slzxF "HPCKIT_TASK=$1" | while read -r file; do
    ! grep -sqzx HPCKIT_ENTERED=1 "$file" || continue
    read -r stat <"${file%/*}/stat" || continue
    read -r -a stat <<<"${stat##*) }"
    echo "${stat[19]} ${file//[^0-9]/}"
  done | sort -n -k 1,1 -k 2,2 | cut -d ' ' -f 2
} 2>/dev/null

read_member() {
  local entry folder
  entries=()
  while IFS= read -r -d '' entry; do entries+=("$entry"); done <"/proc/$1/environ"
  ((${#entries[@]})) && folder=$(readlink "/proc/$1/cwd") || return
  cd -- "$folder" || cd || : # It may have been deleted.
} 2>/dev/null

# /proc shows the variables that a program started with. So the job's script, and its subshells, are a
# last resort: they don't show what the script has set up.
find_command() {
  local pid deadline=$((SECONDS + 3))
  while :; do
    for pid in $(job_members "$1"); do
      if ((SECONDS >= deadline)) || ! grep -sqzE '/submissions/[0-9]+/[^/]+\.sh$' "/proc/$pid/cmdline"; then
        read_member "$pid" && return
      fi
    done
    ((SECONDS <= deadline)) || return 1
    sleep 0.1
  done
}

# adopt_job MARK RUN_FOLDER ATTEMPT
adopt_job() {
  check_arguments "$# == 3"
  local entries entry name ours='^(TERM|DISPLAY|XAUTHORITY|SSH_.*|PWD|SHELLOPTS|BASHOPTS|_)$'
  if [[ ! -d /proc/self ]]; then # As on macOS.
    export HPCKIT_RUN_ID=${2##*/} HPCKIT_RUN_DIR=$2 HPCKIT_SHARED_DIR=$2/shared HPCKIT_ATTEMPT=$3
    cd "$2/shared" || exit
    return
  fi
  find_command "$1" || { echo "hpckit: the job is no longer running on $HOSTNAME" >&2 && exit 1; }
  # A command in Apptainer has the image's paths, and this shell is outside.
  [[ ! " ${entries[*]}" =~ \ (APPTAINER|SINGULARITY)_CONTAINER= ]] || ours+='|^(HOME|PATH|LD_LIBRARY_PATH|.*_CONTAINER)$'
  for name in $(compgen -e); do [[ $name =~ $ours ]] || export -n "${name?}"; done
  for entry in "${entries[@]}"; do
    name=${entry%%=*}
    if [[ $name =~ ^BASH_FUNC_([[:alnum:]_]+) ]]; then # Such as `module`.
      name=${BASH_REMATCH[1]}
      # One in place of `cd` or a program would change hpckit's own commands.
      [[ $(type -t "$name") =~ builtin|file ]] && continue
      eval "$name ${entry#*=}" && export -f "${name?}"
    elif [[ ! $name =~ $ours ]]; then
      declare -gx -- "$entry"
    fi
  done 2>/dev/null
  export HPCKIT_ENTERED=1
}
