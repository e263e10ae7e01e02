# Whoever makes the folder submissions/N/notices/EVENT posts that notice, and then makes `sent` in it or removes it.
# runtime/webhook/from_job.py does the same in a job.

# Its holder was killed.
is_abandoned() { [[ ! -e $1/sent && ! -e $1/again && -n $(find "$1" -prune -mmin +2 2>/dev/null) ]]; }

claim_state() {
  if [[ -e $1/sent ]]; then
    echo sent
  elif [[ ! -d ${1%/submissions/*} ]]; then
    echo gone
  elif [[ -d $1 ]] && ! is_abandoned "$1"; then
    echo held
  else
    echo free
  fi
}

# look HELD_SECONDS FREE_SECONDS CLAIM...: each one's state, once it is settled or has been that for so long.
look() {
  check_arguments "$# >= 3"
  local claim state began=$SECONDS
  for claim in "${@:3}"; do
    while state=$(claim_state "$claim"); do
      [[ $state == held ]] && ((SECONDS - began < $1)) || { [[ $state == free ]] && ((SECONDS - began < $2)); } || break
      sleep 0.1
    done
    echo "@claim $state"
  done
}

# take HELD_SECONDS CLAIM: a job that has just got there first may find that it has no network.
take() {
  check_arguments "$# == 2"
  (umask 077 && mkdir -p "${2%/*}") || exit
  if mkdir "$2" || { is_abandoned "$2" && mkdir "$2/again"; } || { look "$1" 0 "$2" >/dev/null && mkdir "$2"; }; then
    echo "@claim taken"
  elif [[ ! -d $2 ]]; then
    refuse 1 "can't write to ${2%/*}"
  fi
}

mark_sent() { mkdir "$1/sent"; }

release() { { [[ ! -e $1/again ]] || rmdir "$1/again"; } && rmdir "$1"; }
