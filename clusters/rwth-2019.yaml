version: 1
description: RWTH Aachen's Slurm cluster as it was in 2019
notes: |
  This profile hasn't been tried on the site, and these hosts may be gone: `rwth` is today's cluster.
  Its facts come from a user wiki of 2019. It shows how a site's habits fit into a profile.
scheduler: slurm
ssh:
  host: login18-1.hpc.itc.rwth-aachen.de
  copy_host: copy18-1.hpc.itc.rwth-aachen.de
workdir: $HPCWORK/hpckit
shell: /usr/local_rwth/bin/zsh
slurm: {gpus: gres}
gpu_types: {p100: pascal}
default_gpu_type: pascal
mpi_command: $MPIEXEC $FLAGS_MPI_BATCH
setup:
  - module switch intel gcc
modules:
  python: python/3.6.0
  cuda: cuda/100
  cudnn: cudnn/7.4
  mpi: openmpi
