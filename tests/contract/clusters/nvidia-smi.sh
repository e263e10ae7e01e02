#!/bin/sh
# A stand-in for nvidia-smi's queries. It picks columns from the file `cards` beside it, whose first line names
# the fields that this driver knows. `apps` holds a UUID for each compute process, and `broken` a driver's error.
here=${0%/*}
if [ -e "$here/broken" ]; then
  cat "$here/broken"
  exit 9
fi
[ "$#" = 2 ] && [ "$2" = --format=csv,noheader,nounits ] || exit 2
case $1 in
  --query-compute-apps=gpu_uuid) cat "$here/apps" ;;
  --query-gpu=*)
    awk -F ', ' -v asked="${1#*=}" '
      NR == 1 {
        for (n = 1; n <= NF; n++) column[$n] = n
        count = split(asked, field, ",")
        for (n = 1; n <= count; n++) {
          if (!(field[n] in column)) { printf "Field \"%s\" is not a valid field to query.\n\n", field[n]; exit 2 }
        }
        next
      }
      NF == 1 { print; next }
      { for (n = 1; n <= count; n++) printf "%s%s", $column[field[n]], n < count ? ", " : "\n" }' "$here/cards"
    ;;
  *) exit 2 ;;
esac
