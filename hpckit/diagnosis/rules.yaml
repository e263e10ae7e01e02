# Each rule has patterns (Python regexes, any of which may match within a line), a cause and a fix.
# In those two, {0} is the pattern's first group and {run} is the run's id.

refused:  # What sbatch or bsub said. The first rule that matches wins.
  - match: ['Invalid account or account/partition combination']
    cause: the account is missing, or may not use that partition
    fix: set resources.account to one from `sacctmgr show assoc user=$USER`
  - match: ['[Ii]nvalid partition', 'No such queue', 'User cannot use the queue']
    cause: there is no such partition or queue, or it isn't open to you
    fix: set resources.partition to one that `sinfo` or `bqueues` lists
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
      - 'Too many (?:tasks|processors) requested'
    cause: the partition has no nodes that big, or too few of them
    fix: ask for fewer GPUs, cores or nodes, or less memory (the usable amount is below the nominal); see `hpckit gpus`
  - match: ['Invalid feature specification']
    cause: no node has that feature
    fix: set resources.constraint to one that `sinfo -o %f` lists
  - match: ['Requested time limit is invalid', 'Cannot exceed queue''s hard limit']
    cause: the time limit is missing, or the request is above a limit of the partition
    fix: set a shorter resources.time (max_requeues lets a job go on past it), or use another partition
  - match: ['Job violates accounting/QOS policy']
    cause: the job is over a limit on your jobs' number, size or budget, which the line before names
    fix: ask for less, set points_per_job in a sweep, or use another account
  - match: ['Job dependency problem', 'No matching job found']
    cause: the scheduler doesn't know a job that this one waits for
    fix: leave out --after or the dependency, if that job has completed
  - match: ['Invalid job array specification', 'Job array index too large']
    cause: an index is above the site's limit for arrays
    fix: set max_array_size in the profile, and a sweep is split to fit
  - match:
      - 'contains DOS line breaks'
      - 'does not look like a batch script'
      - 'Invalid directive found'
      - 'unrecognized option'
      - 'Bad resource requirement syntax'
    cause: the scheduler can't read one of the directives
    fix: look for it in `hpckit render`, and correct it under `directives` or in the profile's template
  - match: ['Socket timed out on send/recv', 'Unable to contact slurm controller']
    cause: the scheduler is busy or down
    fix: check `hpckit status`, and try again later
  - match: ['(?:sbatch|bsub): command not found']
    cause: this machine doesn't have the scheduler's commands
    fix: point the profile's `ssh` section at a login node; `hpckit clusters add` writes one
  - match: ['Request aborted by esub', 'submission failed: Unspecified error']
    cause: a rule of the site's own stands in the way
    fix: follow the site's lines above

waiting:  # The scheduler's reason. The first rule that matches wins. `starts` is by itself, after help, or never.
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
  - match: ['JobArrayTaskLimit', 'waits for its turn', 'job array has reached']
    cause: as many of the run's jobs are running as may at once
    fix: it starts when one of them ends
  - match: ['PerUser', 'PerAccount', '^(?:QOS|Assoc)Grp', 'AssocMaxJobsLimit', 'job slot limit']
    cause: your running jobs, or your group's, fill a cap
    fix: wait, unless this job alone is above it; see `hpckit status --queue`
  - match: ['ReqNodeNotAvail', 'Nodes required for job are DOWN', 'PartitionDown', 'Reserved for maintenance']
    cause: its nodes are out of service, or it would run into maintenance
    fix: wait, or ask for a time that ends before `scontrol show reservation` says that begins
  - match: ['DependencyNeverSatisfied', 'Dependency condition invalid or never satisfied']
    cause: a job that it needs has failed
    fix: ask `hpckit why` about that job, and cancel this one
    starts: never
  - match: ['^Dependency', 'dependency condition not satisfied', 'waits for an earlier step']
    cause: a step or run that it needs hasn't ended
  - match: ['^BeginTime', '^requeued', 'specified start time']
    cause: it was requeued a moment ago, or asked to start later
  - match: ['JobHeldAdmin']
    cause: an administrator has put it on hold
    fix: ask the site's support
    starts: after help
  - match: ['JobHeldUser', '(?:launch|env.retrieval).failed.requeued.held', 'PSUSP', '^held']
    cause: it is on hold, by request or because a node couldn't start it
    fix: release it on the cluster, with `scontrol release` or `bresume`
    starts: after help
  - match: ['idle .*GPUs?, behind run']
    cause: the idle cards are kept for an earlier job of yours
    fix: wait, or cancel that run
  - match: ['^Priority$']
    cause: other jobs are ahead of it in the queue
    fix: wait; shorter and smaller jobs start sooner
  - match: ['^(?:Resources|None|)$', 'New job is waiting for scheduling', 'requirements .*not satisfied', 'idle .*GPU']
    cause: what it asked for isn't free yet
    fix: wait; shorter and smaller jobs start sooner

log:  # The earliest line that matches wins. A `weak` rule counts only where no other, and no exception, explains it.
  - match: ['DUE TO NODE FAILURE', 'NODE_FAIL', '^node fail', 'uncorrectable ECC error']
    cause: its node's hardware failed
    fix: try `hpckit resume {run}`, and tell the site which node it was
  - match: ['RaisedSignal:53', 'could not open the job''s folder', 'couldn''t chdir to', 'TERM_CWD_NOTEXIST']
    cause: the node couldn't write to the run's folder
    fix: check that the profile's workdir is mounted on compute nodes, and your quota there
  - match: ['module: (?:command )?not found', 'command not found: module', 'MODULEPATH is undefined']
    cause: the job's shell has no `module` command
    fix: put the site's line that defines it under `setup` in the profile
  - match: ['exist but cannot be loaded as requested', 'Cannot load module "(.*?)"']
    cause: a module needs another one, such as its compiler, loaded first
    fix: see `module spider NAME` on the cluster, and list that one before it in environment.modules
  - match: ['module\(s\) are unknown', 'Unable to locate a modulefile for', '^\S+ did not load$']
    cause: the cluster has no module of that name
    fix: look it up there with `module spider` or `module avail`, then change environment.modules or the profile
  - match: ['Run ''conda init'' before', 'not been properly configured to use ''conda activate''']
    cause: "`conda activate` ran without conda's shell hook"
    fix: delete that line and set environment.conda, which loads the hook
  - match: ['EnvironmentNameNotFound', 'Not a conda environment', '/bin/activate: No such file', 'no such file.*/bin/activate']
    cause: the job's venv or conda environment doesn't exist on the cluster
    fix: correct its name, or let environment.install build one
  - match: ['ModuleNotFoundError: No module named ''(.*?)''', 'python[\d.]*: No module named (\S+)']
    cause: Python has no module {0}
    fix: install it in the job's environment (venv, conda or install); if it is yours, check that it isn't ignored by git
  - match: ['can''t open file ''(.*?)''']
    cause: "{0} isn't in the job's folder"
    fix: check its name, and that it is inside `code` and not ignored by git; then `hpckit resume {run} --fresh-code`
  - match: ['(?<!\S)(\S+): command not found$', 'command not found: (\S+)', 'execve\(\): (\S+): No such file']
    cause: the command {0} wasn't found
    fix: check its spelling, and load the module or environment that has it
  - match: ['CUDA out of memory', 'OOM when allocating tensor', 'CUDA error: out of memory']
    cause: it ran out of memory on the GPU, which resources.memory doesn't change
    fix: use a smaller batch, mixed precision or a larger GPU; check that the ranks don't all use GPU 0
  - match: ['driver on your system is too old', 'CUDA driver version is insufficient', 'no kernel image is available']
    cause: the program's CUDA build doesn't fit the node's driver or GPU model
    fix: install a build that does; `hpckit run --gpus 1 -f -- nvidia-smi` shows both
  - match: ['invalid device ordinal', 'Duplicate GPU detected']
    cause: there are more ranks than GPUs, or ranks share one
    fix: set resources.gpus_per_node, with one rank for each, and pick the GPU by local rank
  - match: ['No CUDA GPUs are available', 'Found no NVIDIA driver', 'CUDA_ERROR_NO_DEVICE', 'libcuda\.so\.1: cannot open']
    cause: the job has no GPU
    fix: try `hpckit resume {run} --set resources.gpus=1`
    weak: true
  - match: ['(?<!\S)(\S+): cannot open shared object file', '(GLIBC(?:XX)?_[\d.]+)'' not found']
    cause: the library {0} is missing
    fix: load the module that the program was built with (CUDA, cuDNN, MPI or a compiler), or build it on the cluster
  - match: ['Disk quota exceeded', 'No space left on device']
    cause: a disk or quota is full, in bytes or in files; it may be the node's /tmp
    fix: free space with `hpckit clean`, and move outputs and caches to scratch
  - match: ['not enough slots available', 'Unable to create step for job']
    cause: the launcher wants more ranks than the job was given
    fix: match resources.tasks_per_node to the ranks, and let `launcher` write the launch line
  - match: ['OMPI was not built with SLURM''s PMI', 'An error occurred in MPI_Init', 'ORTE daemon has unexpectedly failed']
    cause: the MPI library and the launcher don't match, or MPI isn't found on the other nodes
    fix: "use `launcher: mpi` with the site's MPI module, or give srun a plugin from `srun --mpi=list`"
  - match: ['EADDRINUSE', '[Aa]ddress already in use']
    cause: its port is taken, by another job or by another of its own ranks
    fix: "give each job its own port; `launcher: torchrun` does that, and starts only once on each node"
  - match: ['no socket interface found', 'The client socket has timed out after']
    cause: the ranks can't reach each other, or rank 0 never started
    fix: set NCCL_SOCKET_IFNAME under the profile's variables, and run again with NCCL_DEBUG=INFO
  - match: ['Watchdog caught collective operation timeout', 'Horovod has been shut down', 'ChildFailedError']
    cause: another rank failed or stalled first
    fix: look for the earliest error of any rank in `hpckit logs {run}`
    weak: true
  - match: ['srun: error: \S+ tasks? (\S+): Exited with exit code (\d+)']
    cause: rank {0} exited with code {1}, and srun ended any others
    fix: look for that rank's last words in `hpckit logs {run}`
    weak: true

exit_code:  # The last resort.
  - match: ['^126$']
    cause: the command isn't executable
    fix: make it so with chmod +x, or start it through its interpreter
  - match: ['^127$']
    cause: a command or file wasn't found
    fix: check its spelling, and the job's environment
  - match: ['^132$']
    cause: it hit an illegal instruction, so it was built for another CPU
    fix: build it on the kind of node that runs it
  - match: ['^13[49]$']
    cause: it crashed in native code
    fix: check that its libraries' versions fit together
  - match: ['^135$']
    cause: it got a bus error, which often means that /dev/shm is full
    fix: use fewer data loader workers, or more shared memory
  - match: ['^137$']
    cause: it was killed; that is often for its memory, but the scheduler doesn't say so
  - match: ['^141$']
    cause: a pipe's reader, such as head, ended before its writer, and a failing pipe fails the job
    fix: "add `|| true` to that line, or set `strict: false`"
  - match: ['^(?:130|140|143)$']
    cause: it was ended by a signal, as at a limit or a cancel
