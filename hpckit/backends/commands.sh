# shellcheck shell=bash
# What every script on the login node may use.

# within SECONDS COMMAND...: a scheduler whose daemon is down may try again for ever.
within() {
  if type -P timeout >/dev/null; then timeout "$@"; else "${@:2}"; fi
}

set_workdir() {
  workdir=${1%/}
  [[ $1 == /* ]] || workdir=$HOME/$workdir
}

# Clusters may share a file system, and so a work folder. This prints SCHEDULER:NAME: to tell them apart, or
# only SCHEDULER: if the name isn't known. Each scheduler's shell file overrides it.
cluster_name() { echo service:; }

# refuse STATUS MESSAGE
refuse() {
  echo "$2" >&2
  exit "$1"
}

# A job that submits a job must not pass on its own identity.
unset "${!HPCKIT_RUN_@}" "${!HPCKIT_STOP_@}" HPCKIT_TASK HPCKIT_POINT HPCKIT_RELAY CDPATH
