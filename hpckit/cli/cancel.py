"""End runs, or single steps or points of them. A cancelled job is never requeued."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from hpckit.cli import options, terminal
from hpckit.runs import watching
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit cancel train", "hpckit cancel sweep/3 sweep/7")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="an id, a job's name, or a part such as RUN/3")
    options.add_json(parser)


def run(args: Namespace) -> None:
    runs = [look_up(reference) for reference in args.runs]
    for each in runs:
        each.cancel()
        told = "is being cancelled" if each.state.active else watching.summarize(each.jobs)
        terminal.say(f"{each.id} {told}")
    if args.json:
        terminal.print_json([each.to_json() for each in runs])
