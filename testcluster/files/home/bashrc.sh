# shellcheck shell=bash
if [ -n "${TESTCLUSTER_NOISY-}" ]; then
  echo "Loading your settings from .bashrc"
fi
