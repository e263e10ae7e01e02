"""Submit again whatever a run didn't complete: the same run, folder and frozen code."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from hpckit.cli import following, options
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit resume --set resources.memory=64G", "hpckit resume world --from vae --fresh-code")


def configure(parser: ArgumentParser) -> None:
    following.add_flags(parser, new=False)
    parser.add_argument("--from", dest="step", help="also run this step again, and all that need it")


def run(args: Namespace) -> int:
    resumed = look_up(args.run).resume(
        set=options.overrides(args), fresh_code=args.fresh_code, from_step=args.step, yes=args.yes
    )
    return following.announce(resumed, args)
