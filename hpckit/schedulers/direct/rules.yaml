# What `hpckit why` makes of the reasons that replies.py words. diagnosis/rules.yaml describes the format.

waiting:
  - {match: ['waits for an earlier step'], finding: dependency_pending}
  - match: ['idle .*GPUs?, behind run']
    cause: the idle cards are kept for an earlier job of yours
    fix: wait, or cancel that run
  - {match: ['idle .*GPU'], finding: resources_busy}
