"""Open a terminal inside a running job, with its folder, environment and GPUs, or run one command there.

Without a run, or with a job file, it gets a fresh allocation that ends with the shell."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import closing

from hpckit.cli import attending
from hpckit.errors import InputError
from hpckit.interactive import terminal
from hpckit.interactive.visit import Visit
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit shell train", "hpckit shell train -- nvidia-smi", "hpckit shell --cluster rwth --gpus 1 --time 1h")
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    parser.usage = "hpckit shell [RUN | FILE] [options] [-- COMMAND...]"
    parser.add_argument(
        "target", nargs="?", metavar="RUN | FILE", help="a run or one of its parts, or a .yaml job file"
    )
    parser.add_argument("--x11", action="store_true", help="forward this machine's display")
    attending.add_job(parser)


def run(args: Namespace) -> int:
    wish = attending.wish(args, args.target)
    if args.target is None or args.target.endswith((".yaml", ".yml")):
        attending.leave_on_signals()
        fresh = terminal.allocate(wish)
        try:
            with closing(Visit(fresh)) as visit:
                visit.arrive()
                return terminal.open_fresh(visit, args.rest, x11=args.x11, at_home=not args.target)
        finally:
            fresh.cancel()
    if not args.target.strip():
        raise InputError("an empty word names no run", "give its id or name, or leave it out")
    if wish.overrides:
        raise InputError("a running job keeps its resources", "leave out the run, to get a fresh allocation")
    found = look_up(args.target)
    if args.cluster and wish._replace(file=None).read().profile.address != found._record.profile.address:
        raise InputError(f"run {found.id} is on {found.cluster}", "leave out --cluster")
    with closing(Visit(found)) as visit:
        visit.arrive()
        return terminal.open_in(visit, args.rest, x11=args.x11)
