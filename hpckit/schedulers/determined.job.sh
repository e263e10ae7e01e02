# shellcheck shell=bash disable=SC2034
# The supervisor's hooks in a Determined container.

host=${DET_AGENT_ID:-$host} # The container's own name tells a user nothing.
host=${host//[[:space:]]/_}
