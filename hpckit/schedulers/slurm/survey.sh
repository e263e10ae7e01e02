# What a new profile needs to know of a Slurm site.

slurm_version() {
  local reply
  type -P sbatch >/dev/null && reply=$(within 30 sinfo --version 2>/dev/null) || return
  grep -aoE 'slurm[a-z-]* [0-9].*' <<<"${reply/slurm-wlm/slurm}" || echo Slurm
}

slurm_survey() {
  unset "${!SINFO_@}" "${!SCONTROL_@}"
  section partitions
  within 30 scontrol --oneliner show partition || return
  section nodes
  within 30 sinfo --noheader --exact --format='%R|%c|%m|%G' || return
  section config
  within 30 scontrol show config | grep -E '^(MaxArraySize|SelectType) '
  # Many sites keep no accounts.
  section associations
  within 15 sacctmgr --noheader --parsable2 show associations user="$(id -un)" format=account,maxsubmit 2>/dev/null
  section account
  within 15 sacctmgr --noheader --parsable2 show user "$(id -un)" format=defaultaccount 2>/dev/null
  section groups
  id -Gn 2>/dev/null || :
}
