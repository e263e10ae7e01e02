"""Queue once for GPUs and keep them, so that `submit --in` and `run --in` start at once. Prints the run's id.

It ends at its time limit, with `hpckit cancel`, or by itself once nothing has run in it for a while."""

from argparse import ArgumentParser, Namespace

from hpckit.cli import options, terminal
from hpckit.config.units import Duration
from hpckit.errors import InputError
from hpckit.interactive import holding
from hpckit.interactive.allocation import InteractiveRequest

EXAMPLES = (
    "hpckit alloc --cluster rwth --gpus 1 --time 4h",
    "hpckit alloc train.yaml --idle 1h",
    "hpckit submit train.yaml --in alloc --follow",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a job file or batch script, for its resources")
    parser.add_argument(
        "--idle", metavar="T", help=f"end after this long without use (default: {holding.DEFAULT_IDLE})"
    )
    parser.add_argument("--name", default=holding.NAME, help=f"what --in may call it (default: {holding.NAME})")
    options.add_cluster(parser)
    options.add_set(parser)
    options.add_resources(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    try:
        idle = holding.DEFAULT_IDLE if args.idle is None else Duration.parse(args.idle)
    except InputError as error:
        raise InputError(f"--idle: {error.problem}", error.fix) from None
    held, limit = holding.start(InteractiveRequest(args.file, args.cluster, options.overrides(args)), idle, args.name)
    ends = f"after {limit}, or " if limit else ""
    terminal.say(
        f"Submitted {held.name} to {held.cluster} as run {held.id} (job {held.scheduler_id}).\n"
        f"It ends {ends}once it has been idle for {idle}. Use it with `hpckit submit --in {held.id}`."
    )
    terminal.print_json(held.to_json()) if args.json else print(held.id)
    return 0
