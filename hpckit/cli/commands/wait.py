"""Wait until a run is over, and exit with its status."""

from argparse import ArgumentParser, Namespace

from hpckit.cli import follow, options
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit wait train && hpckit fetch train",)


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    found = look_up(args.run)
    with follow.detachable(found):
        found.wait()
    return follow.conclude(found, args.json)
