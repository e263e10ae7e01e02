"""Submit again whatever a run didn't complete: the same run, folder and frozen code.

Words after -- replace the command's arguments.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from hpckit.cli import follow, options, terminal
from hpckit.errors import InputError
from hpckit.records import INTERACTIVE_LABEL
from hpckit.runs.run import look_up, selection_of

EXAMPLES = ("hpckit resume --memory 64G", "hpckit resume world --from vae --fresh-code", "hpckit resume -- --epochs 20")
TAKES_REST = True

_ELSEWHERE = dict.fromkeys(("--name", "--tag", "--note"), "`hpckit annotate` changes that")
_ELSEWHERE |= dict.fromkeys(("-c", "--cluster"), "a resume stays in the run's folder; `hpckit rerun` can move")


def configure(parser: ArgumentParser) -> None:
    follow.add_flags(parser, new=False)
    assert isinstance(parser, options.Parser)
    parser.check_words = _check
    parser.add_argument("--from", dest="step", help="also run this step again, and all that need it")


def _check(prog: str, words: Sequence[str]) -> None:
    for flag in (word.partition("=")[0] for word in words):
        if flag in _ELSEWHERE:
            raise InputError(f"{prog} has no {flag}", _ELSEWHERE[flag])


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
