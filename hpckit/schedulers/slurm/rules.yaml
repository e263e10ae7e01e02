# What `hpckit why` makes of Slurm's messages. diagnosis/rules.yaml describes the format.

refused:
  - match: ['Invalid account or account/partition combination']
    cause: the account is missing, or may not use that partition
    fix: set resources.account to one from `sacctmgr show assoc user=$USER`
  - match: ['[Ii]nvalid partition']
    cause: there is no such partition, or it isn't open to you
    fix: set resources.partition to one that `sinfo` lists
  - match: ['Invalid qos specification']
    cause: there is no such QOS, or it isn't open to you
    fix: set resources.qos to one from `sacctmgr show assoc user=$USER format=qos`
  - match: ['Invalid generic resource \(gres\)', 'Invalid Trackable RESource', 'Requested GRES option unsupported']
    cause: the site doesn't know this GPU type, or asks for GPUs in another way
    fix: compare the profile's gpu_types and slurm.gpus with `hpckit gpus`
  - match:
      - 'Requested node configuration is not available'
      - 'Memory specification can not be satisfied'
      - 'More processors requested than permitted'
      - 'Node count specification invalid'
    cause: the partition has no nodes that big, or too few of them
    fix: ask for fewer GPUs, cores or nodes, or less memory (the usable amount is below the nominal); see `hpckit gpus`
  - match: ['Invalid feature specification']
    cause: no node has that feature
    fix: set resources.constraint to one that `sinfo -o %f` lists
  - match: ['Requested time limit is invalid']
    cause: the time limit is missing, or above that of the partition
    fix: set a shorter resources.time (max_requeues lets a job go on past it), or use another partition
  - match: ['Job violates accounting/QOS policy']
    cause: the job is over a limit on your jobs' number, size or budget, which the line before names
    fix: ask for less, set points_per_job in a sweep, or use another account
  - {match: ['Job dependency problem'], finding: unknown_dependency}
  - {match: ['Invalid job array specification'], finding: index_too_high}
  - {match: ['contains DOS line breaks', 'does not look like a batch script', 'Invalid directive found'], finding: bad_directive}
  - match: ['Socket timed out on send/recv', 'Unable to contact slurm controller']
    cause: the scheduler is busy or down
    fix: check `hpckit status`, and try again later
  - {match: ['sbatch: command not found'], finding: no_scheduler}
  - {match: ['submission failed: Unspecified error'], finding: site_rule}

waiting:
  - match: ['^(?:QOS|Assoc)Grp\w*(?<!Run)Minutes']
    cause: the account's budget can't cover this job
    fix: ask for less time, use another account, or apply for more
    starts: after help
  - match: ['QOSMinGRES']
    cause: this partition takes only jobs with GPUs
    fix: cancel it, then `hpckit resume {run} --set resources.gpus=1`, or name another partition
    starts: never
  - match: ['Partition(?:Time|Node)Limit', 'PartitionConfig', 'Max\w+Per(?:Job|Node)', '^QOSMin', 'BadConstraints']
    cause: the request is outside the limits of its partition or QOS
    fix: cancel it, then change the request with `hpckit resume {run} --set resources.KEY=VALUE`
    starts: never
  - {match: ['JobArrayTaskLimit'], finding: max_parallel}
  - {match: ['PerUser', 'PerAccount', '^(?:QOS|Assoc)Grp', 'AssocMaxJobsLimit'], finding: user_limit}
  - match: ['ReqNodeNotAvail', 'Nodes required for job are DOWN', 'PartitionDown', 'Reserved for maintenance']
    cause: its nodes are out of service, or it would run into maintenance
    fix: wait, or ask for a time that ends before `scontrol show reservation` says that begins
  - {match: ['DependencyNeverSatisfied'], finding: dependency_failed}
  - {match: ['^Dependency'], finding: dependency_pending}
  - match: ['^BeginTime']
    cause: it was requeued a moment ago, or asked to start later
  - match: ['JobHeldAdmin']
    cause: an administrator has put it on hold
    fix: ask the site's support
    starts: after help
  - match: ['JobHeldUser', '(?:launch|env.retrieval).failed.requeued.held', 'requeued in held state']
    cause: it is on hold, by request or because a node couldn't start it
    fix: release it on the cluster, with `scontrol release`
    starts: after help
  - match: ['^Priority$']
    cause: other jobs are ahead of it in the queue
    fix: wait; shorter and smaller jobs start sooner
  - {match: ['^(?:Resources|None)$'], finding: resources_busy}

log:
  - {match: ['DUE TO NODE FAILURE', 'NODE_FAIL', '^node fail'], finding: node_failure}
  - {match: ['RaisedSignal:53', 'could not open the job''s folder', 'couldn''t chdir to'], finding: folder_unwritable}
  - {match: ['Unable to create step for job'], finding: too_many_ranks}
  - match: ['OMPI was not built with SLURM''s PMI', 'An error occurred in MPI_Init', 'requires access to a local PMIx']
    cause: the MPI library and the launcher don't match, or MPI isn't found on the other nodes
    fix: "use `launcher: mpi` with the site's MPI module, or give srun a plugin from `srun --mpi=list`"
  - match: ['No PMIx server was reachable']
    cause: srun gave Open MPI no PMIx, so each rank ran alone
    fix: "use `launcher: mpi`, or add --mpi=pmix to launcher_args"
    weak: true
  - match: ['srun: error: \S+ tasks? (\S+): Exited with exit code (\d+)']
    cause: rank {0} exited with code {1}, and srun ended any others
    fix: look for that rank's last lines in `hpckit logs {run}`
    weak: true

boilerplate:
  - match:
      - '^srun: error: \S+ tasks? \S+: (?:Exited with exit code|Terminated|Killed|Aborted|Segmentation fault)'
      - '^srun: (?:Terminating|Force Terminated|Job step aborted|launch/slurm: _step_signal|forcing job termination)'
      - '^srun: (?:First task exited|(?:StepId=|step:)\S+ tasks? \S+: )'
      - 'error: \*\*\* STEP \S+ ON \S+ (?:CANCELLED|FAILED)(?!.* DUE TO NODE FAILURE)'
      - 'error: +mpi/pmix\w*: _errhandler'
  - {match: ['^Begin Slurm (?:Pro|Epi)log'], until: '^-{20,}$|^End Slurm (?:Pro|Epi)log'}
  - {match: ['^Job ID: \d+$'], until: '^Memory Efficiency: '}  # seff, which some sites run after each job.
