#!/bin/bash
# battach [-L SHELL] [-m HOST] ID | "ID[INDEX]": starts a shell where a job runs. Like LSF's, it complains on stdout.
shell=/bin/sh host=''
while getopts L:m: option; do
  case $option in
    L) shell=$OPTARG ;;
    m) host=$OPTARG ;;
    *) exit 255 ;;
  esac
done
shift $((OPTIND - 1))
[[ $# == 1 && $shell == /* && -x $shell ]] || { echo "Usage: battach [-L shell_path] [-m host] job_ID"; exit 255; }
listing=$("${0%/*}/bjobs" -w "$1" 2>&1)
[[ $listing == *" RUN "* ]] || { echo "Cannot attach jobs that are not running"; exit 255; }
[[ $listing == *"$host"* ]] || { echo "The job does not run on host <$host>"; exit 255; }
exec env -i HOME="$HOME" USER="$USER" PATH=/usr/bin:/bin "$shell"
