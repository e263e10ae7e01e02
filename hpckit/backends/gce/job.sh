# The supervisor's hooks on a Compute Engine VM.

host=$job_id # The VM's name.

# A startup script runs as root, and the job has the machine to itself.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
