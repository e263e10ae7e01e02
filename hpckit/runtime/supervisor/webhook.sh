# Starts runtime/webhook/ when the run may have begun or ended. All but a step's last job get by with builtins.

# The secrets' first line is a comment with the URL. It is read now, since a command that sees the verdict deletes them.
take_webhook() {
  unset webhook_line
  webhook_line=''
  [[ -n $webhook_variable ]] || return 0
  unset "$webhook_variable" # An allocation's holder may have it.
  IFS= read -r webhook_line 2>/dev/null <"$secrets"
  [[ $webhook_line == '#'* ]] || webhook_line=''
}

# post_notice EVENT
post_notice() {
  local python
  for python in python3 /usr/libexec/platform-python; do
    type -P "$python" >/dev/null || continue
    printf %s "${webhook_line#?}" | (cd / && within 15 "$python" -IS "$home/webhook.py" "$1") 2>/dev/null
    return 0
  done
}

# Only one job tries, so that a node without a network holds up no other.
tell_of_begin() {
  local status
  [[ -n $webhook_line && ! -e $home/notices/begin.tried ]] && ((posts_begin)) || return 0
  set -C
  { : >"$home/notices/begin.tried"; } 2>/dev/null
  status=$?
  set +C
  ((status)) || post_notice begin
}

# Each job makes a file after its verdicts, and then counts. On NFS that shows the last one all the others, where
# lines that are appended together may be lost.
tell_of_end() {
  local line marks count
  [[ -n $webhook_line && -z $role && ! -e $home/notices/end ]] && ((posts_end)) || return 0
  { : >"$home/notices/ended.$step.${batch##*/}.$index"; } 2>/dev/null
  marks=("$home/notices/ended.$step".*)
  count=${#marks[@]}
  [[ ! -e $run/cancelled ]] || while read -r line; do # A job that is cancelled in the queue makes none.
    case $line in
      "$submission *" | "$submission $step *") count=$step_jobs ;;
      "$submission $step "*) count=$((count + 1)) ;;
    esac
  done <"$run/cancelled"
  ((count < step_jobs)) || post_notice end
}
