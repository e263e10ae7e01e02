#!/bin/bash
# container.sh TASK_FOLDER STORAGE [HOST_PATH CONTAINER_PATH ro|rw]... -- ENTRYPOINT...
# Runs in new mount and pid namespaces. As in a container, the agents' storage shows only where it is mounted.
set -e
task=$1 storage=$2
shift 2

mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/determined/{workdir,ssh} /run/sshd /run/agent
mount --bind "$task/workdir" /run/determined/workdir
mount --bind "$task/ssh" /run/determined/ssh
mount --bind "$storage" /run/agent
mount -t tmpfs tmpfs "$storage"
while [[ $1 != -- ]]; do
  source=/run/agent${1#"$storage"}
  if [[ -d $source ]]; then mkdir -p "$2"; else mkdir -p "${2%/*}" && touch "$2"; fi
  mount --bind -o "$3" "$source" "$2"
  shift 3
done
shift
umount /run/agent

cd /run/determined/workdir
# The entrypoint isn't process 1 in a real task either: the log shipper is.
# shellcheck disable=SC2016
bash -c 'set -ex; test -f startup-hook.sh && source startup-hook.sh; set +x; exec "$@"' entrypoint "$@" &
wait $!
