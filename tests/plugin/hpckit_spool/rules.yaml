refused:
  - match: ['no queue called (\S+)']
    cause: there is no queue {0}
    fix: set resources.partition to short or long
