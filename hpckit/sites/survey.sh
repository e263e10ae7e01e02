# Looks around on a login node, and changes nothing. Each section of a reply begins with a line `@title`.

export LMOD_PAGER=none MODULES_PAGER=cat LMOD_COLORIZE=no MODULES_COLOR=never
type module >/dev/null 2>&1 || source "${MODULESHOME-}/init/bash" >/dev/null 2>&1

# A wrapper may have left its last line open.
section() { printf '\n@%s\n' "$1"; }

# survey SCHEDULER...: fails if some are installed and none of those answers.
survey() {
  local name version found status=0
  survey_folders
  if type module >/dev/null 2>&1; then
    printf '@system\n%s\n@modules\n%s\n' "$(module --version 2>&1)" "$(module -t avail 2>&1)"
  fi
  for name; do
    version=$("${name}_version") || continue
    if found=$("${name}_survey"); then
      printf '@scheduler\n%s\n@version\n%s\n%s\n' "$name" "$version" "$found"
      return
    fi
    status=1
  done
  return "$status"
}

# A line for each large folder that the user can write to: how to spell it, and its free KiB.
survey_folders() {
  local name folder
  echo @folders
  for name in SCRATCH PSCRATCH HPCWORK WORK WORKDIR VSC_SCRATCH; do
    survey_folder "\$$name" "${!name-}"
  done
  for folder in /scratch{,/user,/users} /work{,/users} /lustre/scratch /gpfs/scratch; do
    survey_folder "$folder/\$USER" "$folder/$(id -un)"
  done
}

survey_folder() {
  [[ $2 == /* && -d $2 && -w $2 && ! $2 -ef /tmp ]] || return 0
  echo "$1 $(within 10 df -Pk "$2" 2>/dev/null | awk 'NR == 2 { print $4 }')"
}

# loads MODULE...: some module systems report success for a module that they didn't load.
loads() (
  for name; do
    module load "$name" >/dev/null 2>&1 && [[ :$LOADEDMODULES == *:"$name"* ]] || exit
  done
)
