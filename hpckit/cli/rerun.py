"""Start a new run with an earlier run's job and frozen code."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from hpckit.cli import following, options
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit rerun train --set params.seed=2",)


def configure(parser: ArgumentParser) -> None:
    following.add_flags(parser, new=False)


def run(args: Namespace) -> int:
    started = look_up(args.run).rerun(set=options.overrides(args), fresh_code=args.fresh_code, yes=args.yes)
    return following.announce(started, args)
