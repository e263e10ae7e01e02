# shellcheck shell=bash disable=SC2016
# enter_job MODE ID INDEX NODE FOLDER: run the script in $HPCKIT_ENTER as one more step of a running job.
# MODE is `pipe` for raw bytes, or `streams` for the caller's own, which may be a terminal.

enter_job() {
  local id=${2%;*} options=(--nodes=1 --ntasks=1 "--nodelist=$4" --mpi=none --export=ALL --chdir=/ --quiet)
  [[ $2 != *\;* ]] || export SLURM_CLUSTERS=${2#*;}
  # Each element of an array has an id of its own, and an older srun knows only that.
  [[ -z $3 ]] || id=$(squeue --noheader --jobs="${id}_$3" --format=%A) || return
  # Before 20.11 steps share without being told to.
  [[ $(srun --help) != *--overlap* ]] || options+=(--overlap)
  if [[ $1 == pipe ]]; then
    options+=(--unbuffered)
  elif [[ -t 0 && -t 1 ]]; then
    options+=(--pty)
  fi
  exec srun --jobid="$id" "${options[@]}" bash -c 'eval "$HPCKIT_ENTER"'
}
