# Looks for what a sweep's points have written to the shared folder.

# list_writes RUN STEP SUBMISSION IS_OVER: a few files under each top-level name.
list_writes() (
  check_arguments "$# == 4"
  local run=$workdir/runs/$1 path last='' until=()
  local began=$run/submissions/$3/$2.began
  [[ -e $began ]] && cd "$run/shared" 2>/dev/null || exit 0
  if (($4)); then # What is newer than the points' last verdict is the work of a later step.
    for path in "$run/steps/$2"/*.state; do [[ ! $path -nt $last ]] || last=$path; done
    [[ -z $last ]] || until=(! -cnewer "$last") # A file that it has moved or copied may have an old mtime.
  fi
  find . -name __pycache__ -prune -o ! -type d -newer "$began" "${until[@]}" -print 2>/dev/null |
    LC_ALL=C awk -F / -v run="$1" '++seen[$2] <= 3 && ++count <= 60 { print "written", run, $0 }'
)
