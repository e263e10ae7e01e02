# shellcheck shell=bash
# Slurm's commands on the login node. A job's tag is its working directory, which squeue and sacct both
# give, and which leaves --comment and --job-name to the user. An id is 4101, or 4101;CLUSTER.

# Settings of the login or of an outer job would beat the script's directives, leak into srun, or filter
# a reply. What says where Slurm is and who pays stays.
for name in "${!SBATCH_@}" "${!SLURM_@}" "${!SQUEUE_@}" "${!SACCT_@}" "${!SCANCEL_@}" SRUN_CPUS_PER_TASK; do
  case $name in
    SLURM_CONF* | SLURM_JWT | SLURM_MPI_TYPE | *_CLUSTERS) ;;
    SLURM_ACCOUNT | SBATCH_ACCOUNT | SBATCH_PARTITION | SBATCH_QOS | SBATCH_RESERVATION) ;;
    *) unset "$name" ;;
  esac
done

# From the file, since scontrol would be one more question to the controller.
cluster_name() {
  local file name=''
  for file in "${SLURM_CONF-}" /etc/slurm{,-llnl}/slurm.conf /run/slurm/conf/slurm.conf; do
    [[ -r $file ]] && name=$(grep -iom 1 '^[[:blank:]]*ClusterName=[^#[:space:]]*' "$file") && break
  done
  echo "slurm:${name:+${name#*=}:}"
}

scheduler_submit() {
  local folder=$2 needs=$3 after=$4 conditions='' id reply
  shift 4
  for id in ${needs//,/ }; do conditions+=",afterok:${id%;*}"; done
  for id in ${after//,/ }; do conditions+=",afterany:${id%;*}"; done
  if [[ -n $conditions ]] && grep -qE '^#SBATCH.*[[:space:]](-d|--dep)' "$folder/script"; then
    echo "this job waits for another of hpckit's, so it can't have a --dependency directive too"
    return 1
  fi
  [[ -z $conditions ]] || set -- "$@" "--dependency=${conditions#,}" --kill-on-invalid-dep=yes
  reply=$(sbatch --parsable --chdir="$folder" "$@" "$folder/script" 2>&1) && echo "$reply" && return
  echo "$reply"
  [[ $reply =~ timed\ out|Zero\ Bytes|receive\ failure|Unexpected\ message ]] && return 75
  return 1
}

scheduler_id() {
  sed -nE -e 's/^Submitted batch job ([0-9]+) on cluster ([[:alnum:]_.-]+)[[:space:]]*$/\1;\2/p;t' \
    -e 's/^(Submitted batch job )?([0-9]+(;[[:alnum:]_.-]+)?)[[:space:]]*$/\2/p' | tail -n 1
}

# Slurm keeps a record of some jobs that it refused: FAILED, with no nodes.
scheduler_find() {
  within 30 squeue --noheader --all --states=all --user="$UID" --format='%F %T:%N %Z' 2>/dev/null |
    sed -n -e '/^[0-9]* FAILED: /d' -e "s| .*/$1\$||p" | head -n 1
}

scheduler_test() { sbatch --test-only "$@" 2>&1; }

scheduler_query() {
  local jobs cluster ids
  jobs=$(cut -d ' ' -f 1)
  for cluster in - $(sed -n 's/.*;//p' <<<"$jobs" | sort -u); do
    cluster=${cluster#-}
    ids=$(sed -n "s/^\([0-9][0-9]*\)${cluster:+;$cluster}\$/\1/p" <<<"$jobs" | paste -s -d , -)
    echo "@squeue $cluster"
    SLURM_BITSTR_LEN=0 within 30 squeue ${cluster:+"--clusters=$cluster"} --noheader --all --states=all \
      --user="$UID" --format='%i|%T|%r|%N|%Z' 2>&1 || printf '\n@failed\n'
    echo "@sacct $cluster"
    [[ -z $ids ]] || SLURM_BITSTR_LEN=0 within 30 sacct ${cluster:+"--clusters=$cluster"} --noheader \
      --parsable2 --allocations --jobs="$ids" --format=JobID,State,ExitCode,NodeList,WorkDir 2>/dev/null || :
  done
}

scheduler_cancel() {
  local target here=()
  for target; do
    case $target in
      *\;*) scancel --quiet --clusters="${target#*;}" "${target%;*}" || return ;;
      *) here+=("$target") ;;
    esac
  done
  ((${#here[@]} == 0)) || scancel --quiet "${here[@]}"
}
