#!/bin/bash
# node-shell HOST COMMAND: how mpirun reaches another host. As with ssh, the job's own variables stay behind.
kept=()
for name in HOME USER "${!LSB_@}" "${!OMPI_@}" "${!TESTCLUSTER_@}"; do kept+=("$name=${!name}"); done
exec env -i "${kept[@]}" PATH=/usr/bin:/bin "${0%/*}/blaunch" "$@"
