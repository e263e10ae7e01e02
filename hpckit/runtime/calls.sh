# Calling other programs, and answering Python's calls.

# within SECONDS COMMAND...: a scheduler whose daemon is down may try again for ever.
# A function of the login's stands in only for a missing program: people write those to reshape the output.
within() {
  if ! type -P "$2" >/dev/null; then
    as_login "${@:2}"
  elif type -P timeout >/dev/null; then
    timeout "$@"
  else
    "${@:2}"
  fi
}

# refuse STATUS MESSAGE
refuse() {
  echo "$2" >&2
  exit "$1"
}

# check_arguments CONDITION, such as "$# == 2": the first line of each function that Python passes arguments to.
check_arguments() { (($1)) || refuse 70 "hpckit's ${FUNCNAME[1]} got the wrong number of arguments: $1 is false"; }
