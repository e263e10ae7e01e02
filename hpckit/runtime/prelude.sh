#!/usr/bin/env bash
# The start of each of hpckit's own scripts in a job, which the login's shell settings must not change.
#
# With -p, bash heeds no exported function, BASH_ENV, SHELLOPTS, BASHOPTS, CDPATH or GLOBIGNORE. It still passes the
# functions and variables on, so the job's script has `module`.

[[ $- == *p* ]] || exec bash -p "$0" "$@"
export -n SHELLOPTS BASHOPTS # They would carry this shell's options.
unset POSIXLY_CORRECT GREP_OPTIONS

