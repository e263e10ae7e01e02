# Slurm's commands on the login node. A job's tag is its working directory, which squeue and sacct both
# give, and which leaves --comment and --job-name to the user. An id is 4101, or 4101;CLUSTER.

# As the login has exported them, with a tab after each. login_variables.py says which of them a script will miss.
login_variables=''
for name in "${!SBATCH_@}" SLURM_HINT; do
  [[ -z ${!name+set} ]] || ! printenv "$name" >/dev/null || login_variables+=$name=${!name//[[:cntrl:]]/ }$'\t'
done
: "$login_variables" # Python's requests read it.

# Settings of the login or of an outer job would beat the script's directives, leak into srun, or filter
# a reply. What says where Slurm is and who pays stays.
for name in "${!SBATCH_@}" "${!SLURM_@}" "${!SQUEUE_@}" "${!SACCT_@}" "${!SCANCEL_@}" SRUN_{CPUS_PER_TASK,EXPORT_ENV}; do
  case $name in
    SLURM_CONF* | SLURM_JWT | SLURM_SACK_* | SLURM_MPI_TYPE | *_CLUSTERS) ;;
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

# Quoted text and comments hold no options.
has_dependency() {
  sed -nE -e '/^#SBATCH/!d' -e 's/"([^"\\]|\\.)*"//g' -e "s/'[^']*'//g" -e 's/(.)#.*/\1/' -e p "$1" |
    grep -E '[[:space:]](-[HOQsv]*d|--dep)' >/dev/null
}

# So that scontrol's Command=, StdOut= and StdErr= are a batch script's own. Prints settings for the supervisor.
name_script_files() {
  local name path above
  while IFS= read -r -d '' name && IFS= read -r -d '' path; do
    [[ $name != script ]] || { script=$path && continue; }
    above=${path%/*}
    # Before 23.02, a job dies without a word if its output's folder is missing.
    if [[ $path == *\\* || (${above//%[%ux]/} == *%* && $(within 10 squeue --version 2>&1) =~ slurm[^\ ]*\ (1.|2[0-2])\.) ]]; then
      ! grep -qrE 'Std(Out|Err)' "$folder/frozen" || echo "Slurm can't open ${path##*/}: the job writes it, but scontrol names another file." >&2
      continue
    fi
    flags+=("--$name=$path")
    echo "opened_$name=1"
  done
}

scheduler_submit() {
  local folder=$2 needs=$3 after=$4 conditions='' id flag flags=() reply status script=$2/script
  shift 4
  for id in ${needs//,/ }; do conditions+=",afterok:${id%;*}"; done
  for id in ${after//,/ }; do conditions+=",afterany:${id%;*}"; done
  if [[ -n $conditions ]] && has_dependency "$folder/script"; then
    echo "this job waits for another of hpckit's, so it can't have a --dependency directive too"
    return 1
  fi
  [[ -z $conditions ]] || set -- "$@" "--dependency=${conditions#,}" --kill-on-invalid-dep=yes
  # Most releases put the folder before a relative name, and then read all of it as a pattern. In that, a
  # backslash has no spelling that all of them understand.
  for flag; do
    case $flag in
      --output=*.out | --error=*.out)
        [[ $folder != *%* ]] || flag="${flag%%=*}=${folder//[%]/%%}/${flag#*=}"
        [[ $folder != *\\* ]] || flag=${flag%%=*}=/dev/null
        ;;
    esac
    flags+=("$flag")
  done
  [[ ! -e $folder/streams ]] || name_script_files <"$folder/streams" >>"$folder/settings"
  [[ $folder != *\\* ]] || echo "workdir has a backslash, so what Slurm itself writes into the job's output is lost"
  # After --export=NONE, which some sites add, the supervisor would lack an squeue that comes from a module.
  # shellcheck disable=SC2016
  ! reply=$(type -P squeue) || printf '\ntype -P squeue >/dev/null || PATH=$PATH:%q\n' "${reply%/*}" >>"$folder/settings"
  # Not --parsable: a bare number can't be told from one that a wrapper prints.
  reply=$(as_login sbatch --chdir="$folder" "${flags[@]}" "$script" 2>&1)
  status=$?
  echo "$reply"
  [[ $reply != *"Submitted batch job"* ]] || return "$((status ? 75 : 0))"
  [[ $reply =~ timed\ out|Zero\ Bytes|receive\ failure|Unexpected\ message ]] && return 75
  # A wrapper's status may be that of its last `echo`.
  [[ $status == 0 && $reply != *"Batch job submission failed"* ]]
}

# A wrapper may add --parsable. The job is then looked up in the queue, unless that is another cluster's.
scheduler_id() {
  LC_ALL=C sed -nE -e 's/.*Submitted batch job ([0-9]+) on cluster ([[:alnum:]_.-]+).*/\1;\2/p;t' \
    -e 's/.*Submitted batch job ([0-9]+).*/\1/p;t' -e 's/^([0-9]+;[[:alnum:]_.-]+)[[:space:]]*$/\1/p'
}

# squeue_rows FORMAT [OPTION]...: without what a wrapper prints. If squeue fails, all that it printed.
squeue_rows() {
  local reply
  if reply=$(SLURM_BITSTR_LEN=0 within 30 squeue "${@:2}" --noheader --format="@row $1" 2>&1 </dev/null) &&
    [[ $reply != *"slurm_load_jobs error"* ]]; then
    LC_ALL=C sed -n 's/.*@row //p' <<<"$reply"
  else
    echo "$reply"
    return 1
  fi
}

# Slurm keeps a record of some jobs that it refused: FAILED, with no nodes.
scheduler_find() {
  squeue_rows '%F %T:%N %Z' --all --states=all --user="$UID" |
    sed -n -e '/^[0-9]* FAILED: /d' -e "s|^\([0-9][0-9]*\) .*/$1\$|\1|p" | head -n 1
}

scheduler_test() { as_login sbatch --test-only "$@" 2>&1; }

# own_jobs [CLUSTER]: a job is REVOKED on a cluster when another of the federation has it. Only then is it
# worth asking them all.
own_jobs() {
  local rows status asked=('%i|%T|%r|%N|left=%L|%Z' --all --states=all --user="$UID")
  rows=$(squeue_rows "${asked[@]}" ${1:+"--clusters=$1"})
  status=$?
  if [[ $rows == *"|REVOKED|"* ]]; then
    rows=$(squeue_rows "${asked[@]}" --federation)
    status=$?
  fi
  grep -avF '|REVOKED|' <<<"$rows"
  return "$status"
}

scheduler_query() {
  local jobs cluster ids where=--federation
  jobs=$(cut -d ' ' -f 1)
  for cluster in - $(sed -n 's/.*;//p' <<<"$jobs" | sort -u); do
    cluster=${cluster#-}
    [[ -z $cluster ]] || where=--clusters=$cluster
    ids=$(sed -n "s/^\([0-9][0-9]*\)${cluster:+;$cluster}\$/\1/p" <<<"$jobs" | paste -s -d , -)
    echo "@squeue $cluster"
    own_jobs "$cluster" || echo @failed
    echo "@sacct $cluster"
    [[ -z $ids ]] || SLURM_BITSTR_LEN=0 within 30 sacct "$where" --noheader \
      --parsable2 --allocations --jobs="$ids" --format=JobID,State,ExitCode,NodeList,WorkDir 2>/dev/null |
      grep -avF '|REVOKED|' || :
  done
}

scheduler_cancel() {
  local target here=()
  for target; do
    case $target in
      *\;*) as_login scancel --quiet --clusters="${target#*;}" "${target%;*}" || return ;;
      *) here+=("$target") ;;
    esac
  done
  ((${#here[@]} == 0)) || as_login scancel --quiet "${here[@]}"
}
