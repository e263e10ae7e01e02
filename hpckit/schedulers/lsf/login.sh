# LSF's commands on the login node. A job's name ends in its tag, since the name is the one thing that
# every bjobs and bhist shows: the tag k3x9fa/submissions/1/0 makes unet.k3x9fa.1.0.

# These would hide or reshape a reply, or keep bsub waiting.
unset BSUB_BLOCK BSUB_QUIET BSUB_QUIET2 LSB_BJOBS_FORMAT LSB_BJOBS_DISPLAY_ENH

# With its daemon down, a command would otherwise try again for ever.
# A wrapper may leave a line open, and both bjobs's heading and the next section's mark have to start one.
ask_lsf() {
  local reply status
  reply=$(LSB_NTRIES=1 within 30 "$@" 2>&1 </dev/null)
  status=$?
  LC_ALL=C sed -E $'s/(.)(JOBID[ |]|No ([a-z]+ )?job found)/\\1\\\n\\2/' <<<"$reply"
  return "$status"
}

cluster_name() { echo "lsf:${LSF_ENVDIR:+$LSF_ENVDIR:}"; }

scheduler_submit() {
  check_arguments "$# == 7"
  local folder=$2 needs=$3 after=$4 submit=${5#submit=} legacy=${6#legacy=} name=${7#name=}
  local met='done' conditions='' id own reply status
  # LSF reads -o as a pattern, and a script's path as shell. It starts the job in the folder of bsub.
  local spelt=$folder bsub=(within 60 bsub)
  [[ $folder != *[^[:alnum:]/_.-]* ]] || spelt=.
  ! login_defines bsub || bsub=(as_login bsub)
  local options=(-J "$name" -o "$spelt/%I.out")
  # Without -ti, a job whose parent failed would wait for ever. So it starts, and the supervisor ends it.
  ((!legacy)) || met=ended
  for id in ${needs//,/ }; do conditions+=" && $met($id)"; done
  for id in ${after//,/ }; do conditions+=" && ended($id)"; done
  if [[ -n $conditions ]]; then
    own=$(sed -nE "s/^#BSUB -w [\"']?(.*[^\"'])[\"']?\$/\\1/p" "$folder/script" | tail -n 1)
    options+=(-w "${conditions# && }${own:+ && ($own)}")
    ((legacy)) || options+=(-ti)
  fi
  cd "$folder" && sed -E '/^#BSUB -(J|oo?|eo?|is?|cwd|XF)( |$)/d' script >job && chmod 700 job || return 1
  if [[ $submit == file ]]; then
    [[ -x job ]] || { echo "LSF has to execute $folder/job, on a noexec mount: choose another workdir" && return 1; }
    options+=("$spelt/job")
  fi
  reply=$(LSB_NTRIES=1 "${bsub[@]}" "${options[@]}" 2>&1 <job)
  status=$?
  echo "$reply"
  case $reply in
    *"is submitted to"*) return "$((status ? 75 : 0))" ;;
    *"Connection refused"* | *"LIM is down"*) return 1 ;;
    *[Tt]ime\ out* | *[Tt]imeout* | *timed\ out* | *"library call"* | *"End of file"* | *[Cc]onnection\ reset*) return 75 ;;
    *"not submitted"*) return 1 ;; # Some sites' bsub says so and succeeds.
  esac
  ((status == 126 || status == 127)) && return 1
  return 75
}

scheduler_id() { LC_ALL=C sed -nE 's/.*Job <([1-9][0-9]*)> is submitted to .*/\1/p'; }

scheduler_find() {
  local name=${1/\/submissions/}
  ask_lsf bjobs -a -w | sed -nE "s/^([1-9][0-9]*).*\\.${name//\//\\.}[[ ].*/\\1/p" | head -n 1
}

scheduler_test() {
  local queues reply
  read -r -a queues < <(sed -nE 's/^#BSUB -q "?([^"]*)"?$/\1/p')
  reply=$(ask_lsf bqueues -w "${queues[@]}") || { echo "$reply" && return 1; }
  echo "LSF can't try a job without queueing it. Its queues:"$'\n'"$reply"
}

scheduler_query() {
  local listing status old='' batches ids history tag
  # One that is too old for -o, or for one of these fields, still has its plain table.
  listing=$(ask_lsf bjobs -a -o \
    "jobid stat exit_code exec_host job_name exit_reason pend_reason run_time runtimelimit delimiter='|'")
  status=$?
  if [[ $status != 0 && $listing =~ valid\ field|llegal\ option|nvalid\ option|[Uu]sage: ]]; then
    listing=$(ask_lsf bjobs -a -w)
    status=$? old=1
  fi
  printf '@bjobs\n%s\n' "$listing"
  if ((status == 124)) || [[ ! $listing =~ JOBID|job\ found ]]; then
    echo @failed
    return
  fi
  if [[ -n $old && $listing == *" PEND "* ]]; then
    echo @pending
    ask_lsf bjobs -p -w
  fi
  batches=$(needing_history "$listing" "$old")
  [[ -n $batches ]] || return 0
  read -r -d '' -a ids < <(cut -d ' ' -f 1 <<<"$batches")
  history=$(ask_lsf bhist -l -n 2 "${ids[@]}")
  printf '@bhist\n%s\n' "$history"
  # An old LSF doesn't say that it killed a job for its memory, but it tells how much that was. bjobs does so only
  # until it forgets the job. The report in the job's output comes a moment later, or goes by mail.
  [[ -n $old && $history == *MEMLIMIT* && $history =~ exit\ code\ 1(30|37|43) ]] || return 0
  echo @peaks
  ask_lsf bjobs -l "${ids[@]}"
  echo @reports
  (cd "$workdir/runs" && while read -r _ tag; do printf '%s\n' "$tag"/*.out; done <<<"$batches" |
    xargs grep -saH '^ *Max Memory *:') || :
}

# needing_history LISTING OLD: of the `ID TAG` lines, those whose fate the listing doesn't tell.
# bhist reads the whole site's event log, so it is spared the batches that are known to have gone well.
needing_history() {
  local id tag folder
  awk -v old="$2" '
    FILENAME == ARGV[1] { listed[$1 + 0] = 1; if (old && $3 == "EXIT") exited[$1 + 0] = 1; next }
    !(($1 + 0) in listed) || ($1 + 0) in exited' <(echo "$1") - |
    while read -r id tag; do
      folder=$workdir/runs/$tag
      [[ -s $folder/succeeded ]] && (($(wc -l <"$folder/succeeded") >= $(wc -l <"$folder/slots"))) || echo "$id $tag"
    done
}

scheduler_cancel() {
  local target reply
  for target; do # `bkill 0` would end all of the user's jobs.
    [[ $target =~ ^[1-9][0-9]*(\[[0-9]+\])?$ ]] || refuse 1 "$target is not the id of an LSF job"
  done
  reply=$(ask_lsf bkill "$@") && return
  # It fails even if only one of the jobs is already over.
  [[ -z $reply ]] || grep -vE 'is being terminated|already finished|No matching job|in progress' <<<"$reply" >&2 || return 0
  return 1
}
