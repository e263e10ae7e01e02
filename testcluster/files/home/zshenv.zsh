if [[ -n ${TESTCLUSTER_NOISY-} ]]; then
  echo "Loading your settings from .zshenv"
fi
