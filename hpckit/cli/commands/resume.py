"""Submit again whatever a run didn't complete: the same run, folder and frozen code.

Words after -- replace the command's arguments.
"""

from argparse import ArgumentParser, Namespace

from hpckit.cli import follow, options, terminal
from hpckit.records import INTERACTIVE_LABEL
from hpckit.runs.run import look_up, selection_of

EXAMPLES = ("hpckit resume --memory 64G", "hpckit resume world --from vae --fresh-code", "hpckit resume -- --epochs 20")
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    follow.add_flags(parser, new=False)
    parser.add_argument("--from", dest="step", help="also run this step again, and all that need it")


def run(args: Namespace) -> int:
    found = look_up(args.run, prefer_here=True)
    past = {job.key: job.attempt for job in found.refresh().jobs} if args.follow else {}
    keys = options.overrides(args)
    resumed = found.resume(
        set=keys,
        fresh_code=args.fresh_code,
        from_step=args.step,
        yes=args.yes,
        inside=args.inside,
        args=args.rest if args.has_rest else None,
    )
    if (record := selection_of(resumed).record).labels.get(INTERACTIVE_LABEL) == "ide":
        from hpckit.interactive import ide

        terminal.say(f"The session gets a new host key. Before you use ssh, run {ide.start_command(record)}.")
    return follow.announce(resumed, args, past)
