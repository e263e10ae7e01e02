"""`hpckit status --queue`: every job that the scheduler holds for a user or an account."""

from __future__ import annotations

from argparse import Namespace

from hpckit import backends
from hpckit.cli import terminal
from hpckit.config import clusters
from hpckit.schedulers.accounting import Queued


def show(args: Namespace) -> int:
    jobs = backends.connect(clusters.load(args.cluster)).accounting().queue(args.account)
    if args.watch:
        terminal.clear()
    if args.json:
        terminal.print_json([job._asdict() for job in jobs])
    elif jobs:
        terminal.print_table([name.upper() for name in Queued._fields], jobs)
    else:
        terminal.say("The queue holds no such job.")
    return 0
