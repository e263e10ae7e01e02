# Sets up and clears the folders of points that follow each other within seconds, with few processes for each.
#
# A folder that point.sh has just made is the *model*, if all of its copies and links lie at the top. The next points
# get the same, for as long as the shared folder stays as it is. Their copies are checked together, a moment later.

model='' # A file that is older than the model's folder.
model_first='' # A file that names the first of its points to have been cleared.
model_expiry=0 model_listing=() model_copies=() model_files=() model_links=() model_folders=() model_sources=()
model_originals=() model_paths=() ended=() litter=() ended_since=0 clearer=''

is_bare() {
  set -- "$1"/* "$1"/.[!.]* "$1"/..?*
  [[ $# == 3 && ! -e $1 && ! -L $1 && ! -e $2 && ! -L $2 && ! -e $3 && ! -L $3 ]]
}

is_untouched() {
  local stem=$run/steps/$step/$point
  [[ ! -e $stem.copies && ! -e $stem.bases && ! -e $stem.links && ! -L $1 ]] && is_bare "$1"
}

# make_folder FOLDER: sets `remarks`, and `is_modelled` if the folder is like the model.
make_folder() {
  local stamp=$turns/model.$host.$$
  is_modelled=''
  if ((${#points[@]} == 1)) || [[ -n $asking ]] || ! is_untouched "$1"; then
    remarks=$(populate_point 2>&1)
  elif follow_model "$1" 2>/dev/null; then
    remarks=$model_remarks is_modelled=1
  else
    clear_ended
    model='' model_first=$stamp.first
    { : >"$model_first"; echo >"$stamp"; } 2>/dev/null
    remarks=$(populate_point 2>&1) || return
    ! learn_model "$1" || model=$stamp model_expiry=$((SECONDS + 10)) model_remarks=$remarks is_modelled=1
  fi
}

learn_model() {
  local head link name path copied=$'\n' target
  model_listing=() model_copies=() model_files=() model_links=() model_folders=() model_sources=("$run/shared")
  model_originals=() model_paths=()
  while IFS= read -r -d '' head && IFS= read -r -d '' link; do
    model_listing+=("$head" "$link") name=${head#* * * * }
    [[ $name != . ]] || continue
    name=${name#./}
    [[ $name != *[/\\[:cntrl:]]* && ($head == f* || $link == /*) ]] && ((${#model_copies[@]} < 200)) || return
    model_copies+=("$name") model_paths+=("$run/shared/$name") copied+=$name$'\n'
    [[ $head != f* ]] || model_files+=("$name") model_sources+=("$run/shared/$name")
  done <"$copies_listing"
  for path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    name=${path##*/}
    if ! exists "$path" || is_among "$name" "$copied"; then
      continue
    elif [[ -L $path ]]; then
      shared_target "$name" && model_links+=("$target") model_originals+=("$run/.hpckit-links/shared/$name")
    else
      [[ -d $path ]] && is_bare "$path" || return
      model_folders+=("$name") model_sources+=("$run/shared/$name")
    fi
  done
  model_listing[0]=c${model_listing[0]#d} # Until the copies are whole, the listing starts as relink_copies expects of that.
}

follow_model() {
  local path folder=$1 targets paths=()
  [[ -n $model ]] && ((SECONDS < model_expiry)) || return
  for path in "${model_sources[@]}"; do [[ $model -nt $path ]] || return; done
  if [[ ! -d $1 ]]; then # The next points' too.
    for path in "${points[@]:position:32}"; do paths+=("${1%/*}/$path"); done
    mkdir -p -- "${paths[@]}" || return
  fi
  cd -- "$1" || return
  ((${#model_folders[@]} == 0)) || mkdir -- "${model_folders[@]}" || return
  ((${#model_links[@]} == 0)) || ln -P -- "${model_originals[@]}" . || { targets=("${model_links[@]}") && link_targets; } || return
  ((${#model_copies[@]})) || return 0
  printf '%s\0' "${model_listing[@]}" >"$copies_listing" && cp -pP -- "${model_paths[@]}" . && printf d 1<>"$copies_listing"
}

# In place of leave_folder, where more points may follow.
leave_folder_soon() {
  ((${#ended[@]} + ${#litter[@]})) || ended_since=$SECONDS
  [[ -z ${HPCKIT_SETUP_FILE-} ]] || litter+=("$HPCKIT_SETUP_FILE")
  if [[ -n $is_modelled && -e $copies_listing ]]; then ended+=("$point"); else leave_folder; fi
  ((${#ended[@]} * ${#model_copies[@]} < 1000 && ${#litter[@]} < 1000)) || start_clearing
  clear_ended_if_due
}

clear_ended_if_due() { ((SECONDS <= ended_since + 1)) || start_clearing; }

# The next point needn't wait for it. A shell that passes signals on mustn't use `wait` for that.
start_clearing() {
  ((${#ended[@]} + ${#litter[@]})) || return 0
  await_clearing
  if ((passes_signals)); then
    (trap '' TERM && relink_ended)
  else
    (trap '' TERM && relink_ended) &
    clearer=$!
  fi
  ended=() litter=()
}

await_clearing() {
  while [[ -n $clearer ]] && kill -0 "$clearer" 2>/dev/null; do wait "$clearer"; done
  clearer=''
}

clear_ended() { start_clearing && await_clearing; }

relink_ended() {
  local point alike=("${ended[@]}") paths=() linked=' ' with_modes=1
  export LC_ALL=C
  cd "$run" || return
  if paths_in_each "${model_copies[@]}"; then
    read -r -d '' -a alike < <(list_paths "${paths[@]}" -prune 2>/dev/null | as_lines | like_shared "${#model_copies[@]}")
  fi
  # A copy that was renamed may have the size and time of the one that it replaced.
  if paths_in_each "${model_files[@]}"; then
    read -r -d '' -a alike < <(cksum "${paths[@]}" 2>/dev/null | like_shared "${#model_files[@]}")
  fi
  relink_alike 2>/dev/null
  for point in "${ended[@]}"; do
    if [[ $linked == *" $point "* ]]; then
      litter+=("steps/$step/$point.copies")
    elif [[ -e steps/$step/$point.copies ]]; then # If its folder refuses the links, the listing stays, for a resume.
      relink_copies "$run/steps/$step/$point.copies" deletions 2>/dev/null
    fi
  done
  ((${#litter[@]} == 0)) || rm -f -- "${litter[@]}"
}

# The links of the model's first point are made as any are, and the others get further names for those. xargs starts a
# process sooner than this shell does. `linked` gets the points that are done.
relink_alike() {
  local name first='' others=("${alike[@]}") originals=()
  ((${#alike[@]})) || return 0
  if ((${#model_copies[@]})); then
    read -r first <"$model_first"
    if [[ -z $first ]]; then
      first=${alike[0]} others=("${alike[@]:1}")
      relink_copies "$run/steps/$step/$first.copies" deletions && echo "$first" >"$model_first" && ((${#others[@]})) || return
    fi
    originals=("${model_copies[@]/#/points/$step/$first/}")
    for name in "${originals[@]}"; do [[ -L $name ]] || return; done
    printf "points/$step/%s/\n" "${others[@]}" | xargs -n 1 ln -Pf -- "${originals[@]}" || return
  fi
  linked=" ${alike[*]} "
}

# paths_in_each NAME...: sets `paths`, in the shared folder and then in those of the points `alike`. Fails if there are none.
paths_in_each() {
  local folder name
  (($# && ${#alike[@]})) || return
  paths=()
  for folder in shared "${alike[@]/#/points/$step/}"; do
    for name; do paths+=("$folder/$name"); done
  done
}

# like_shared COUNT: of lines from as_lines or cksum, prints the points for which COUNT say what the shared folder's do.
like_shared() {
  LC_ALL=C awk -F '\002' -v wanted="$1" 'NF == 1 { sub(/^[0-9]+ [0-9]+ /, "&\002") }
    { last = split($2, part, "/"); fact = $1 "\002" part[last] }
    part[1] == "shared" { shared[fact]; next }
    fact in shared && ++count[part[3]] == wanted { print part[3] }'
}
