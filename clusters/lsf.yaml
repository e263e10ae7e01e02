description: IBM Spectrum LSF on this machine, or the base of your own site's profile
notes: |
  Follows IBM's command reference for LSF 10.1. It has been tried against a stand-in, never against IBM's LSF.
  Sites differ in what a memory size counts for. This takes it to be per host: if yours counts per slot, set
  lsf.memory_reserve and lsf.memory_limit to `slot`. docs/lsf.md says how to find out.
scheduler: lsf
