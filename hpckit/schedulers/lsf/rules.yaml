# What `hpckit why` makes of LSF's messages. diagnosis/rules.yaml describes the format.

refused:
  - match: ['No such queue', 'User cannot use the queue']
    cause: there is no such queue, or it isn't open to you
    fix: set resources.partition to one that `bqueues` lists
  - match: ['Too many (?:tasks|processors) requested']
    cause: the queue has no nodes that big, or too few of them
    fix: ask for fewer cores or nodes
  - match: ['Cannot exceed queue''s hard limit']
    cause: the request is above the time limit or another limit of the queue
    fix: set a shorter resources.time (max_requeues lets a job go on past it), or use another queue
  - {match: ['No matching job found'], finding: unknown_dependency}
  - {match: ['Job array index too large'], finding: index_too_high}
  - {match: ['Bad resource requirement syntax'], finding: bad_directive}
  - {match: ['bsub: command not found'], finding: no_scheduler}
  - {match: ['Request aborted by esub'], finding: site_rule}

waiting:
  - {match: ['job array has reached'], finding: max_parallel}
  - {match: ['job slot limit'], finding: user_limit}
  - {match: ['Dependency condition invalid or never satisfied'], finding: dependency_failed}
  - {match: ['^Dependency', 'dependency condition not satisfied'], finding: dependency_pending}
  - match: ['specified start time']
    cause: it was asked to start later
  - match: ['PSUSP', '^held']
    cause: it is on hold, by request or because a node couldn't start it
    fix: release it on the cluster, with `bresume`
    starts: after help
  - {match: ['New job is waiting for scheduling', 'requirements .*not satisfied'], finding: resources_busy}

log:
  - match: ['LSF stopped it without a reason, as it does at its memory limit \((\w+)\)']
    cause: LSF stopped it and doesn't say why; most likely it used more than its {0} of memory
    fix: raise resources.memory, then `hpckit resume {run}`
  - {match: ['TERM_CWD_NOTEXIST'], finding: folder_unwritable}

boilerplate:
  - {match: ['^Sender: LSF System'], until: '^The output \(if any\) ', keep: '^TERM_'}
  - match: ['^PS:$', '^Read file <.*> for stderr output of this job']
