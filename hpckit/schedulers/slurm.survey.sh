# shellcheck shell=bash
# What a new profile needs to know of a Slurm site.

slurm_version() { type -P sbatch >/dev/null && within 30 sinfo --version 2>/dev/null; }

slurm_survey() {
  unset "${!SINFO_@}" "${!SCONTROL_@}"
  echo @partitions
  within 30 scontrol --oneliner show partition || return
  echo @nodes
  within 30 sinfo --noheader --exact --format='%R|%c|%m|%G' || return
  echo @config
  within 30 scontrol show config | grep -E '^(MaxArraySize|SelectType) '
  # Many sites keep no accounts.
  echo @associations
  within 15 sacctmgr --noheader --parsable2 show associations user="$(id -un)" format=account,maxsubmit 2>/dev/null
  echo @account
  within 15 sacctmgr --noheader --parsable2 show user "$(id -un)" format=defaultaccount 2>/dev/null
  echo @groups
  id -Gn 2>/dev/null || :
}
