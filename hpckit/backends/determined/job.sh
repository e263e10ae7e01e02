# The supervisor's hooks in a Determined container.

host=${DET_AGENT_ID:-$host} # The container's own name tells a user nothing.
host=${host//[[:space:]]/_}

# A task runs as root unless its user is linked to an account on the agents.
((EUID != 0)) || export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
