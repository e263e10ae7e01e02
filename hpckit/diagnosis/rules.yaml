# Each rule has patterns (Python regexes, any of which may match within a line), a cause and a fix.
# In those two, {0} is the pattern's first group and {run} is the run's id.
# A scheduler's folder has its own rules.yaml, whose rules come first.

findings:  # What several rules say. Such a rule, in any rules.yaml, names its `finding` in place of a cause and a fix.
  bad_directive:
    cause: the scheduler can't read one of the directives
    fix: look for it in `hpckit render`, and correct it under `directives` or in the profile's template
  unknown_dependency:
    cause: the scheduler doesn't know a job that this one waits for
    fix: leave out --after or the dependency, if that job has completed
  index_too_high:
    cause: an index is above the site's limit for arrays
    fix: set max_array_size in the profile, and a sweep is split to fit
  no_scheduler:
    cause: this machine doesn't have the scheduler's commands
    fix: point the profile's `ssh` section at a login node; `hpckit clusters add` writes one
  site_rule:
    cause: a rule of the site's own stands in the way
    fix: follow the site's lines above
  max_parallel:
    cause: as many of the run's jobs are running as may at once
    fix: it starts when one of them ends
  user_limit:
    cause: your running jobs, or your group's, fill a cap
    fix: wait, unless this job alone is above it; see `hpckit status --queue`
  dependency_failed:
    cause: a job that it needs has failed
    fix: ask `hpckit why` about that job, and cancel this one
    starts: never
  dependency_pending:
    cause: a step or run that it needs hasn't ended
  resources_busy:
    cause: what it asked for isn't free yet
    fix: wait; shorter and smaller jobs start sooner
  node_failure:
    cause: its node's hardware failed
    fix: try `hpckit resume {run}`, and tell the site which node it was
  folder_unwritable:
    cause: the node couldn't write to the run's folder
    fix: check that the profile's workdir is mounted on compute nodes, and your quota there
  too_many_ranks:
    cause: the launcher wants more ranks than the job was given
    fix: match resources.tasks_per_node to the ranks, and let `launcher` write the launch line

refused:  # What the submit command said. The first rule that matches wins.
  - {match: ['unrecognized option'], finding: bad_directive}

waiting:  # The scheduler's reason. The first rule that matches wins. `starts` is by itself, after help, or never.
  - {match: ['waits for its turn'], finding: max_parallel}
  - match: ['^requeued(?! in held)']
    cause: it was requeued a moment ago
  - {match: ['^$'], finding: resources_busy}

log:  # The earliest line that matches wins. A `weak` rule counts only where no other, and no exception, explains it.
  # A line that calls itself a warning counts only for a rule with `despite_warning`.
  # A weak rule with `at_end` counts only in the exception that ended the job, or in so many last lines.
  - {match: ['uncorrectable ECC error'], finding: node_failure}
  - match: ['^The job''s Python is [\d.]+, not ([\d.]+)\.$']
    cause: the function has travelled by cloudpickle, and so runs only on Python {0}
    fix: give the job that Python, or define the function at the top of a file
  - match: ['exited with status 0, but the function never returned$']
    cause: the process ended before the function returned
    fix: look for os._exit or an exit in compiled code; if the log is empty, the run's `calls` file may be damaged
  - match: ['The job''s Hydra is [\d.]+, not ([\d.]+)\.$']
    cause: the config was composed by Hydra {0}, and the job's environment has another
    fix: install the same version on both sides
  - match:
      - '\\r'': command not found'
      - 'unexpected token `\S*\\r'
      - 'env: \S*\\r\S*: No such file'
      - '\^M: (?:bad interpreter|no such file)'
      - '(?:bad option|no such option|command not found): \S*\^M'
      - '^: invalid option(?: name)?$'  # Bash prints the carriage return before it.
    cause: a script has Windows line endings
    fix: save it with LF endings (`* text=auto eol=lf` in .gitattributes keeps them), then `hpckit resume {run} --fresh-code`
  - match: ['(?<!\S)(\S+): cannot execute: required file not found']
    cause: the interpreter that {0} names doesn't exist, or the file has Windows line endings
    fix: correct its first line, or save it with LF endings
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
  - match: ['^(environment\.python is \S+ but the environment has [^;]*); change']
    cause: "{0}"
    fix: change environment.python, or name an environment that has that Python
  - match: ['^environment\.venv was moved']
    cause: the venv was moved, or has lost its Python
    fix: make it again, or let environment.install build one
  - match: ['\b(\w+): is not set$']
    cause: a path of the job uses ${0}, which isn't set on the node
    fix: correct its name, or set it under environment.variables
  - match: ['hpckit: ([^ ]+) would use the GPUs and cores of the other points or runs']
    cause: hpckit refused {0}, since other points or runs share this job, and a step would take their GPUs and cores
    fix: start the program without {0}; or give it a job of its own, without points_at_once and --in
  - match: ['^hpckit: (\S+) could not be pulled']
    cause: the image {0} could not be pulled
    fix: check its name and tag, and that the node reaches the registry
  - match: ['mount source (.{1,4096}?) doesn''t exist']
    cause: "{0} is to be bound into the container, but doesn't exist on the node"
    fix: correct it under environment.binds
  - match: ['^JupyterLab is not installed for (.+)']
    cause: "{0} has no JupyterLab"
    fix: use an image or environment that has it, or add jupyterlab to environment.install.packages
  - match: ['ModuleNotFoundError: No module named ''(.*?)''', 'python[\d.]*: No module named (\S+)']
    cause: Python has no module {0}
    fix: install it in the job's environment (venv, conda or install); if it is yours, check that it isn't ignored by git
  - match: ['can''t open file ''(.*?)''']
    cause: "{0} isn't in the job's folder"
    fix: check its name, and that it is inside `code` and not ignored by git; then `hpckit resume {run} --fresh-code`
  - match:
      - '(?<!\S)(\S+): command not found$'
      - 'command not found: (\S+)'
      - 'execve\(\): (\S+): No such file'
      - ': exec: (\S+): not found$'
      - '\brank: line \d+: (\S+): No such file'  # The shell that each rank starts in.
    cause: the command {0} wasn't found
    fix: check its spelling, and load the module or environment that has it
  - match: [': error: unrecognized arguments: ((?i:true|false)(?: (?i:true|false))*)$']
    cause: the program has a flag that takes no value, and was given {0}
    fix: 'for `action="store_true"`, put two hyphens before the param''s name, as in `--amp: true`'
  - match: [': error: unrecognized arguments: (.+)', 'arguments are not used by the HfArgumentParser: (.+)']
    cause: the program doesn't take the arguments {0}
    fix: >-
      check their spelling; they may come from `params` or the words after `--`;
      `params_as: flags` writes --key value, as argparse wants, and `params_as: hydra` writes key=value, as Hydra does
  - match: [': error: the following arguments are required: (.+)', ': error: one of the arguments (.+) is required']
    cause: the program needs {0}, and the command doesn't give it
    fix: >-
      add it to the command; or set it under `params` with `params_as: flags`,
      or add it after `--`, as in `hpckit submit job.yaml -- --key value`
  - match: [': error: argument ([^ ]+): (expected .*arguments?)$', ': error: argument ([^ ]+): (invalid .* value: '''')$']
    cause: the program got no value for {0}
    fix: >-
      if the command gives it a variable, check that it is set; `params` sets one;
      write a value that starts with a hyphen as --key=value
  - match: [': error: argument ([^ ]+): ignored explicit argument']
    cause: the program's {0} is a switch, and takes no value
    fix: write it alone in the command; take it out of `params`
  - match: [': error: argument ([^ ]+): (.+)', ': error: ambiguous option: ([^ ]+) (could match .+)']
    cause: "the program refuses its argument {0}: {1}"
    fix: correct it in the command; it may also come from `params`, a sweep or the words after `--`
  - match: ['Could not override ''([^'']+)''']
    cause: Hydra's config has no {0} to override
    fix: check its spelling, or write +{0}=VALUE to add it; it may come from `params` or the words after `--`
  - match: ['Could not append to config\. An item is already at ''([^'']+)''']
    cause: Hydra's config has {0} already, so + can't add it
    fix: write it without the +, or with ++
  - match: ['In ''[^'']+'': Could not find ''([^'']+)''', '^Could not load ''([^'']+)''\.$']
    cause: Hydra has no config {0}
    fix: choose one of the options that `hpckit logs {run}` lists; if it is new, check that it isn't ignored by git
  - match: ['Cannot find primary config ''([^'']+)''', 'Check that the config directory ''([^'']+)'' exists']
    cause: Hydra can't find the config {0}
    fix: check config_path and config_name; if they are right, check that it isn't ignored by git
  - match: ['You must specify ''([^'']+)'', e\.g', 'MissingMandatoryValue: Missing mandatory value: ([^ ]+)']
    cause: Hydra's config needs a value for {0}
    fix: >-
      add {0}=VALUE to the command; or set it under `params` with `params_as: hydra`,
      or add it after `--`, as in `hpckit submit job.yaml -- {0}=VALUE`
  - match: ['Ambiguous value for argument ''(.+)''']
    cause: Hydra takes the commas in {0} for a sweep
    fix: write a list as key=[a,b]; for a job for each value, list them under `sweep`
  - match: ['Error parsing override ''', 'input .* expecting <EOF>$', '^no viable alternative at input', 'OverrideParseException: ']
    cause: Hydra can't read one of its overrides
    fix: >-
      write each as key=value, and a value with = or ( in it as "key='value'";
      `params_as: hydra` writes `params` in that form
  - match: ['Error locating target ''([^'']+)''']
    cause: Hydra can't import the _target_ {0}
    fix: check its spelling, and that its package is installed; HYDRA_FULL_ERROR=1 under environment.variables shows why
  - match: ['Error in call to target ''([^'']+)''']
    cause: "{0} failed when Hydra called it"
    fix: check its arguments in the config; HYDRA_FULL_ERROR=1 under environment.variables shows the traceback
    weak: true
  - match: ['resolving interpolation: "Environment variable ''([^'']+)'' not found']
    cause: Hydra's config reads ${0}, which isn't set in the job
    fix: set it for the job; environment.variables does that, or environment.secrets for a token
  - match: ['InterpolationKeyError: Interpolation key ''([^'']+)'' not found', 'Config[A-Za-z]+Error: Key ''([^'']+)'' is not in struct']
    cause: Hydra's config has no key {0}
    fix: check its spelling, or add it to the config; then `hpckit resume {run} --fresh-code`
    weak: true
  - match:
      - 'LocalEntryNotFoundError'
      - 'OfflineModeIsEnabled'
      - 'We couldn''t connect to ''[^'']+'' to load (the files|this file)'
      - 'Couldn''t reach ''[^'']+'' on the Hub'
    cause: a model or data set isn't in the Hugging Face cache, and the job can't download it
    fix: >-
      download it on the login node, into an HF_HOME that compute nodes see;
      a line such as `hf download NAME` under environment.prepare does that before the job is queued
    weak: true
    at_end: 5
  - match: ['wandb.*Network error \(', 'wandb\.errors\..*(dial tcp|Run initialization has timed out)']
    cause: Weights & Biases can't reach its server, and compute nodes often have no network
    fix: set WANDB_MODE=offline, and run `wandb sync` afterwards; environment.variables sets it
    weak: true
    at_end: 5
    despite_warning: true
  - match:
      - 'Temporary failure in name resolution'
      - '(urlopen error|ConnectError:|new connection:) \[Errno (-2|101|110|113)\]'
      - 'Errno 101\] Network is unreachable'
      - 'NameResolutionError'
      - 'ConnectTimeout(Error)?[:(]'
      - 'urlopen error timed out'
      - 'Could not resolve host: '
      - 'Failed to connect to [^ ]+ port 443'
      - 'unable to resolve host address'
    cause: the job can't reach the network, and compute nodes often have none
    fix: >-
      download what it needs on the login node, or set the site's proxy in https_proxy;
      the lines under environment.prepare run there before the job is queued, and so does environment.install
    weak: true
    at_end: 5
    despite_warning: true  # As pip calls it.
  - match:
      - 'fatal: [Nn]ot a git repository'
      - 'InvalidGitRepositoryError'
      - 'Command .*git.{1,4}rev-parse.* exit status 128'
    cause: the job's folder is not a git repository
    fix: .git isn't shipped, so read the commit from $HPCKIT_GIT_COMMIT; let the program go on where git fails
    weak: true
    at_end: 1
  - match: ['(?:CUDA|HIP) (?:error: )?out of memory', 'OOM when allocating tensor', 'hipErrorOutOfMemory']
    cause: it ran out of memory on the GPU, which resources.memory doesn't change
    fix: use a smaller batch, mixed precision or a larger GPU; check that the ranks don't all use GPU 0
  - match:
      - 'HIP error: (?:invalid device function|no kernel image is available)'
      - 'hipErrorNoBinaryForGpu: '
      - 'HSA_STATUS_ERROR_INVALID_ISA'
      - 'rocBLAS error: Cannot read \S*TensileLibrary'
    cause: the program's ROCm build has no code for this GPU's architecture
    fix: install a build that has, and check any HSA_OVERRIDE_GFX_VERSION; `rocminfo` in a job names it, such as gfx90a
  - match:
      - 'Internal error while accessing SQLite database'
      - 'sqlite_db\.cpp:\d+: .*unable to open database file'
    cause: MIOpen can't use its cache, which by default is in the home folder that all nodes share
    fix: set MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR to $HPCKIT_LOCAL_DIR under environment.variables
  - match: ['RuntimeError: miopenStatusInternalError']
    cause: MIOpen failed, which on a cluster is often for its cache in the shared home folder
    fix: set MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR to $HPCKIT_LOCAL_DIR under environment.variables
  - match: ['Memory access fault by GPU node-\d+']
    cause: a GPU kernel used memory that isn't its own, as with an index out of range
    fix: run it again with AMD_SERIALIZE_KERNEL=3, so that it stops at the call that is at fault
  - match: ['Unable to open /dev/kfd read-write: Permission denied']
    cause: your account may not use the node's AMD GPUs
    fix: ask the administrator to add you to the group that owns /dev/kfd, usually render
  - match: ['Please use HIP_VISIBLE_DEVICES instead of ROCR_VISIBLE_DEVICES']
    cause: Ray wants the job's GPUs in HIP_VISIBLE_DEVICES, which counts from 0 within ROCR_VISIBLE_DEVICES
    fix: set it under environment.variables, as "0,1" for two GPUs
  - match: ['hipIpcGetMemHandle failed']
    cause: RCCL can't share GPU memory between the ranks
    fix: try HSA_ENABLE_IPC_MODE_LEGACY=0 under environment.variables; if that fails too, ask the site about its driver
    despite_warning: true
  - match: ['driver on your system is too old', 'CUDA driver version is insufficient', 'no kernel image is available']
    cause: the program's CUDA build doesn't fit the node's driver or GPU model
    fix: install a build that does; `hpckit run --gpus 1 -f -- nvidia-smi` shows both
  - match: ['invalid device ordinal', 'Duplicate GPU detected']
    cause: there are more ranks than GPUs, or ranks share one
    fix: set resources.gpus_per_node, with one rank for each, and pick the GPU by local rank
  - match: ['No CUDA GPUs are available', 'Found no NVIDIA driver', 'CUDA_ERROR_NO_DEVICE', 'libcuda\.so\.1: cannot open']
    cause: the job has no GPU
    fix: try `hpckit resume {run} --set resources.gpus=1`; AMD's GPUs need the program's ROCm build
    weak: true
  - match: ['No HIP GPUs are available', 'no ROCm-capable device is detected', 'hipErrorNoDevice']
    cause: the job sees no AMD GPU
    fix: >-
      ask for one with resources.gpus; if it has, check that HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES
      count from 0, since they pick among the GPUs in ROCR_VISIBLE_DEVICES
    weak: true
  - match: ['(?<!\S)(\S+): cannot open shared object file', '(GLIBC(?:XX)?_[\d.]+)'' not found']
    cause: the library {0} is missing
    fix: load the module that the program was built with (CUDA, cuDNN, ROCm, MPI or a compiler), or build it on the cluster
  - match: ['failed to map segment from shared object']
    cause: a library can't be loaded, because its folder is mounted noexec or the job's address space is limited
    fix: if `findmnt -T` of that folder shows noexec, give the profile another workdir
  - match: ['Disk quota exceeded', 'No space left on device']
    cause: a disk or quota is full, in bytes or in files; it may be the node's /tmp
    fix: free space with `hpckit clean`, and move outputs and caches to scratch
  - match: ["choose another --job_id, or remove this one's whole folder"]
    cause: the trainer's folder holds another training, or one that it can't go on with
    fix: read its reason in `hpckit logs {run}`, and give this one another --job_id
  - {match: ['not enough slots available'], finding: too_many_ranks}
  - match: ['was unable to find the specified executable file']
    cause: mpirun didn't find the program, or took an option's value for it
    fix: check the program's name; in a line of your own, write --bind-to and --map-by with two dashes
  - match: ['has detected an attempt to run as root']
    cause: Open MPI refuses to run as root
    fix: set OMPI_ALLOW_RUN_AS_ROOT and OMPI_ALLOW_RUN_AS_ROOT_CONFIRM to 1 under environment.variables
  - match:
      - 'An error occurred in MPI_Init'
      - '[OP]RTE daemon has unexpectedly failed'
      - 'unable to reliably start one or more daemons'
      - 'A daemon failed to report back after being spawned'
      - 'requires access to a local PMIx server'
    cause: the MPI library and the launcher don't match, or MPI isn't found on the other nodes
    fix: "use `launcher: mpi` with the site's MPI module"
  - match: ['has \d+ other links? +-- (?:file ignored|unchanged)']
    cause: gzip leaves a hard link alone, and a large input's files are hard links
    fix: add -f, which removes only this run's link
  - match: ['EADDRINUSE', '[Aa]ddress already in use']
    cause: its port is taken, by another job or by another of its own ranks
    fix: "give each job its own port; `launcher: torchrun` does that, and starts only once on each node"
  - match: ['no socket interface found', 'The client socket has timed out after']
    cause: the ranks can't reach each other, or rank 0 never started
    fix: set NCCL_SOCKET_IFNAME under the profile's variables, and run again with NCCL_DEBUG=INFO
  - match: ['NCCL error in: ', 'nccl(?:UnhandledCuda|System|Internal)Error']
    cause: NCCL (or AMD's RCCL) failed
    fix: run it again with NCCL_DEBUG=WARN under environment.variables, and read the first NCCL WARN line
    weak: true
  - match: ['failed \(exitcode: -9\) local_rank: ([0-9]+)']
    cause: local rank {0} was killed; that is often for its memory, but the scheduler doesn't say so
    fix: look for that rank's last lines in `hpckit logs {run}`
    weak: true
  - match: ['failed \(exitcode: -(6|11)\) local_rank: ([0-9]+)']
    cause: local rank {1} crashed in native code, and torchrun ended any others
    fix: check that its libraries' versions fit together
    weak: true
  - match: ['failed \(exitcode: (-?[0-9]+)\) local_rank: ([0-9]+)']
    cause: local rank {1} exited with code {0}, and torchrun ended any others
    fix: look for that rank's last lines in `hpckit logs {run}`
    weak: true
  - match: ['Watchdog caught collective operation timeout', 'Horovod has been shut down', 'ChildFailedError']
    cause: another rank failed or stalled first
    fix: look for the earliest error of any rank in `hpckit logs {run}`
    weak: true
  - match: ['Read-only file system']
    cause: the job wrote to a folder that is mounted read-only
    fix: write into the job's own folder, also any cache that the program would put beside its data
    weak: true
  - match:
      - 'PermissionError: \[Errno 13\]'
      - 'RuntimeError: File .* cannot be opened'
      - '^(?!.* \./\S+: Permission).*(?<!\.sh)(?<!\.py): Permission denied$'  # The exit code explains a script.
    cause: the job may not write to a file, or read it
    fix: >-
      inputs and shared files that are too large to copy are read-only, and so are uploaded files and what an ended
      point has left unchanged:
      save under another name, or for a sweep list the name under `outputs`
    weak: true
  - match: ['^\s*Process name: \[\S+,(\d+)\]']
    cause: rank {0} failed first, and mpirun ended any others
    fix: look for that rank's last lines in `hpckit logs {run}`
    weak: true

boilerplate:  # Never quoted. A weak log rule may still learn from it which rank has failed.
  # With `until`, the lines down to that one go too, but for those that match `keep`. So does an exception's traceback.
  - match: ['^\s*(?:-{20,}|={20,}|\*{20,}|#{20,})$']
  - match:
      - '^Primary job +terminated normally'
      - '^\w+ (?:detected that one or more processes exited|noticed that process rank|has exited due to process rank)'
      - '^MPI_ABORT was invoked on rank'
    until: '^-{20,}$'
  - {match: ['BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES'], until: '^={20,}$'}
  - {match: ['\.ChildFailedError:'], until: '^Root Cause \(first observed failure\)'}
  - {match: ['^Root Cause \(first observed failure\)'], until: '^={20,}$'}
  - {match: ['Horovod detected that one or more processes exited'], until: '^Exit code: '}
  - match:
      - 'failed \(exitcode: -?\d+\) local_rank: '
      - 'Sending process \d+ closing signal'
      - 'Received \S+ death signal, shutting down workers'
      - 'elastic\.multiprocessing\.api\.SignalException: '
      - 'Setting OMP_NUM_THREADS environment variable for each process'
      - 'distributed/run\.py:\d+\] *\**$'
      - '^\s*Process name: \[\S+,\d+\]'

exit_code:  # The last resort.
  - match: ['^126$']
    cause: the command isn't executable
    fix: >-
      make it so with chmod +x (on Windows, give it a #! line), or start it through its interpreter,
      which is the only way in a folder that is mounted noexec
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
