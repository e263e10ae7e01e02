# What the supervisor assumes where a scheduler's own hooks, which follow these, say nothing else.

batch=$1
index=${2:-0} element=${2:-0}
job_id=${3:--}
asking=${4-} # A word, if it is only to answer a question or to clear up.
role=${HPCKIT_ROLE-} # In a packed job: `node`, or a lane's place on its node. Empty for the first supervisor.
unset HPCKIT_ROLE
host=${HOSTNAME%%.*}
needs_timeout=60 # Seconds for the verdicts of needed steps to show on this node.
id_variable='' # The one in which each of a job's processes has the scheduler's id for it.
pattern_values=() # For the names of a batch script's files: each letter that may follow a %, and its value.
has_signal_hooks=0 # Whether `judge_signal` can tell a job's end from other signals.
unset opened_output opened_error

# Runs in the job's folder, before each point.
on_start() { :; }

# Runs last, if all of the job's points have completed.
on_success() { :; }

# on_each_node COMMAND...: runs it once on each node of a job that has several.
on_each_node() { :; }

# on_all_nodes COMMAND...: becomes what runs it once on each node, with all that the job has there.
on_all_nodes() { return 1; }

# Makes the scheduler's variables describe the settings' `share_*`, where those are only a part of the job.
narrow_job() { :; }

# Sets the scheduler's variables for an array's element, for a job inside an allocation.
become_element() { :; }

# Prints the seconds until the scheduler's limit, or `unlimited`, or nothing if it can't tell.
time_left() { :; }

# Sets `oom_kills` to how many of this job's processes the kernel has killed for lack of memory.
count_oom_kills() { oom_kills=0; }

# After a TERM that was no cancel of hpckit's: did the scheduler preempt the job?
was_preempted() { return 1; }

# Did the script end because a preemption has begun, of which this process has had no signal yet?
was_preempted_first() { return 1; }

# judge_signal NAME SCOPE: sets `stopping` if the scheduler is ending the job, or `warned` if its time is up.
judge_signal() { :; }

# Prints `yes` if the scheduler has begun to end or requeue the job, `no` if it hasn't, or nothing if it can't tell.
job_is_ending() { :; }

# Of the log on its input, prints the line in which the scheduler says why it ends the job.
kill_notice() { :; }

# Does the site keep what an output file holds, where the script doesn't say?
site_appends() { return 1; }

# Run this job again with a new time limit. It returns only if it can't.
requeue() { return 1; }
