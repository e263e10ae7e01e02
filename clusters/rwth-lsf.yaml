description: RWTH Aachen's cluster as it was under LSF, until 2019
notes: |
  For old job scripts: RWTH has since moved to Slurm, which is the profile `rwth`. The facts come from RWTH's wiki
  of 2019 and from public job scripts of that time. It has not been tried on the site.
  Those scripts give -M in megabytes and call it the total. Whether it counted per slot in a parallel job is
  unconfirmed.
scheduler: lsf
ssh:
  host: login.hpc.itc.rwth-aachen.de
shell: /usr/bin/env zsh
modules:
  python: python/3.6.0
  cuda: cuda/90
  cudnn: cudnn/7.0.5
lsf:
  memory_unit: MB
  memory_reserve: none
  memory_limit: job
  gpu_type: constraint  # kepler, fermi
