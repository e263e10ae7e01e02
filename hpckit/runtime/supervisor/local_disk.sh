# Makes and removes HPCKIT_LOCAL_DIR, for the supervisor. Each attempt gets an empty one.
#
# A script with templates/local_disk.sh.j2 makes another, since only it knows what the site's setup has set. It then
# writes "NODES FOLDER" into HPCKIT_LOCAL_FILE, where NODES says on how many it has made the folder.

make_local_dir() {
  local disk
  [[ -z $local_dir ]] || ((retried)) || return 0 # The last point has left it unused.
  remove_local_dirs
  for disk in "${TMPDIR-}" /tmp; do
    [[ $disk == /* ]] && local_dir=$(mktemp -d "${disk%/}/hpckit-XXXXXXXXXX" 2>/dev/null) && break
  done
  # If it were empty, a path that begins with it would lead to the root folder.
  export HPCKIT_LOCAL_DIR=${local_dir:-/dev/null/no-local-disk}
  unset HPCKIT_LOCAL_FILE
  if grep -q HPCKIT_LOCAL_FILE "$home/$step.sh"; then
    local_file=$run/steps/$step/$point.local
    rm -f "$local_file" # An attempt that was killed outright has left it, perhaps on another node.
    export HPCKIT_LOCAL_FILE=$local_file
  fi
}

# Then the next point can have it.
is_local_dir_unused() {
  ((on_one_node)) && [[ -z $local_file && -O $local_dir && -r $local_dir && -w $local_dir ]] &&
    is_folder "$local_dir" && is_bare "$local_dir"
}

# delete_local_dir FOLDER: if it is one that hpckit makes. It follows no link, and enters no mounted file system.
delete_local_dir() {
  [[ $1 =~ ^/(.*/)?hpckit-[[:alnum:]]{10}$ && -O $1 && ! -L $1 ]] || return 0
  rmdir "$1" || find "$1" -xdev -delete || {
    find "$1" -xdev -type d ! -perm -700 -exec chmod u+rwx {} \;
    find "$1" -xdev -delete
  }
} 2>/dev/null

remove_local_dirs() {
  [[ -n $local_dir$local_file ]] || return 0
  (
    trap '' TERM # A cancel may send it again and again.
    nodes=1 folder=$local_dir
    if [[ -s $local_file ]]; then read -r nodes folder <"$local_file"; fi
    # Reaching the other nodes costs a job step, which a job that shows no sign of using the folder is spared.
    if [[ -z $stopping ]] && [[ $nodes != 1 || -n $(find "$folder" -maxdepth 0 ! -empty 2>/dev/null) ]]; then
      on_each_node bash -pc "$(declare -f delete_local_dir); delete_local_dir \"\$1\"; :" bash "$folder"
    fi </dev/null >/dev/null 2>&1
    delete_local_dir "$folder"
    delete_local_dir "$local_dir"
    [[ -z $local_file ]] || rm -f "$local_file"
  )
  local_dir='' local_file=''
}
