# shellcheck shell=bash
# spool's commands on the login node. A job's comment is its tag.

spool() { within 30 "$SPOOL_DIR/spool" "$@"; }

cluster_name() { echo "spool:$SPOOL_DIR:"; }

# spool can only wait for a job's end. The supervisor then checks that the needed ones have completed.
scheduler_submit() { spool submit --comment="$1" --after="$3,$4" "${@:5}" "$2/script"; }

scheduler_id() { sed -n 's/.*spooled \([0-9]*\)$/\1/p'; }

scheduler_find() { spool list | awk -v tag="$1" '$5 == tag { print $1; exit }'; }

scheduler_test() { spool submit --test "$@" /dev/stdin; }

scheduler_query() { spool list 2>&1 && echo listed; }

scheduler_cancel() { spool cancel "$@"; }
