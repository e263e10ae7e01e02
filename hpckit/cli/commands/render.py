"""Print the script that a job would run as. Nothing connects, and the script also works by hand."""

import sys
from argparse import ArgumentParser, Namespace

import hpckit
from hpckit.cli import options

EXAMPLES = ("hpckit render train.yaml --cluster rwth > job.sh",)
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    options.add_file(parser)
    options.add_cluster(parser)
    options.add_set(parser)
    parser.add_argument("--step", help="only this step of a pipeline")
    options.add_resources(parser)


def run(args: Namespace) -> None:
    script = hpckit.render(args.file, cluster=args.cluster, set=options.overrides(args), args=args.rest, step=args.step)
    sys.stdout.buffer.write(script.encode())  # Text mode would write CRLF on Windows, which sbatch refuses.
