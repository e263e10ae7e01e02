"""Ship a frozen copy of a job file's code to a cluster, and queue the job. Prints the run's id."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import hpckit
from hpckit.cli import following, options
from hpckit.runs import index, planning

EXAMPLES = (
    "hpckit submit train.yaml --cluster rwth --follow",
    "hpckit submit train.yaml --set params.lr=0.01 --time 2h -- --epochs 5",
)
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a job file or a batch script; the command's own arguments follow --"
    )
    following.add_flags(parser, new=True)


def run(args: Namespace) -> int:
    return submit(args.file, args.rest, args)


def submit(job: planning.JobSource, arguments: Sequence[str], args: Namespace) -> int:
    overrides = options.overrides(args)
    if args.dry_run:
        for reference in args.after:
            index.find(reference)
        following.dry_run(planning.plan(job, args.cluster, overrides, arguments), args.json)
        return 0
    started = hpckit.submit(job, cluster=args.cluster, set=overrides, args=arguments, after=args.after, yes=args.yes)
    return following.announce(started, args)
