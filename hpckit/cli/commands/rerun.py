"""Start a new run with an earlier run's job and frozen code."""

from argparse import ArgumentParser, Namespace

from hpckit.cli import follow, options
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit rerun train --set params.seed=2",)


def configure(parser: ArgumentParser) -> None:
    follow.add_flags(parser, new=False)


def run(args: Namespace) -> int:
    found = look_up(args.run, prefer_here=True)
    started = found.rerun(set=options.overrides(args), fresh_code=args.fresh_code, yes=args.yes, inside=args.inside)
    return follow.announce(started, args)
