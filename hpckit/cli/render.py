"""Print the script that a job would run as. Nothing connects, and the script also works by hand."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

import hpckit
from hpckit.cli import options

EXAMPLES = ("hpckit render train.yaml --cluster rwth > job.sh",)
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a job file or a batch script; the command's own arguments follow --"
    )
    options.add_cluster(parser)
    options.add_set(parser)
    parser.add_argument("--step", help="only this step of a pipeline")
    options.add_resources(parser)


def run(args: Namespace) -> None:
    script = hpckit.render(args.file, cluster=args.cluster, set=options.overrides(args), args=args.rest, step=args.step)
    sys.stdout.buffer.write(script.encode())  # Text mode would write CRLF on Windows, which sbatch refuses.
