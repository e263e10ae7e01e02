description: DTU HPC, Technical University of Denmark (LSF 10.1)
notes: |
  The facts come from users' public job scripts and notes, as of 2026. It has not been tried on the site.
  Memory counts per core there, and the queue picks the GPU model. DTU asks for at least four cores for each GPU,
  so set cpus_per_task to suit. For a card of 32 GB in gpuv100, add `constraint: gpu32gb`.
scheduler: lsf
ssh:
  host: login1.hpc.dtu.dk
  copy_host: transfer.gbar.dtu.dk
shell: /bin/bash -l  # bsub doesn't pass the login's environment on there.
partitions:
  hpc: {gpus_per_node: 0}
  gpuv100: {gpu_type: v100, max_time: 24h}
  gpua100: {gpu_type: a100, max_time: 72h}
  gpul40s: {gpu_type: l40s, max_time: 48h}
lsf:
  memory_reserve: slot
  memory_limit: slot
  gpu_reserve: host
  gpu_mode: exclusive_process
  gpu_type: partition
