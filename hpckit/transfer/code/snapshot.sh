# A folder of code holds base.name and base.tar.gz, and may hold delta.tar.gz, gone.files and gone.folders.
# base.name has the base's name, and then a line for each of those three that belongs there.

# keep_code FOLDER STORE: file FOLDER's base in STORE, or take the base that it names from there.
# Returns 3 if that base is gone.
keep_code() {
  local folder=$1 store=$2 name draft
  read -r name <"$folder/base.name" || return
  local own=$folder/base.tar.gz kept=$store/$name.tar.gz
  if [ -f "$own" ]; then
    draft=$store/.$name.$$.$RANDOM
    # The store only saves later uploads, so a failure here is no reason to stop.
    { mkdir -p -- "$store" && link_or_copy "$own" "$draft" && mv -f -- "$draft" "$kept"; } 2>/dev/null ||
      rm -f -- "$draft"
    return 0
  fi
  [ -s "$kept" ] || return 3
  link_or_copy "$kept" "$own" || { [ -s "$kept" ] && return 1; } || return 3
  # Scratch file systems purge by age.
  touch -c -- "$own" "$kept"
}

# is_whole FOLDER STORE: whether no part has been purged. A base that STORE still has is put back.
is_whole() {
  local part
  [ -s "$1/base.name" ] || return
  [ -f "$1/base.tar.gz" ] || keep_code "$1" "$2" || return
  {
    read -r part
    while read -r part; do [ -f "$1/$part" ] || return; done
  } <"$1/base.name"
}

link_or_copy() {
  ln -- "$1" "$2" 2>/dev/null || cp -- "$1" "$2"
}

# unpack_code FOLDER DEST: write the code into DEST, which holds nothing else.
unpack_code() {
  local folder=$1 dest=$2
  [ -d "$dest" ] || mkdir -p -- "$dest" || return
  unpack_archive "$folder/base.tar.gz" "$dest" || return
  if [ -f "$folder/gone.files" ]; then
    (cd -- "$dest" && xargs -0 rm -f) <"$folder/gone.files" || return
  fi
  if [ -f "$folder/gone.folders" ]; then
    (cd -- "$dest" && xargs -0 rmdir) <"$folder/gone.folders" 2>/dev/null || true
  fi
  [ ! -f "$folder/delta.tar.gz" ] || unpack_archive "$folder/delta.tar.gz" "$dest"
}

# Files get the present time (-m), or a purge by age could take them from a job that is still queued.
unpack_archive() {
  (cd -- "$2" && LC_ALL=C TAR_OPTIONS='' tar -xzmf - --no-same-owner --no-same-permissions) <"$1"
}
