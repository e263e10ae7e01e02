"""Bring a run's outputs home: its `outputs`, or every file that it made or changed.

Only what is new comes, so it can be repeated while the job runs. A file that you changed here is kept."""

from argparse import ArgumentParser, Namespace

from hpckit import addresses
from hpckit.cli import options, terminal, transfer_report
from hpckit.errors import InputError
from hpckit.runs import fetching
from hpckit.runs.run import Run, look_up, selection_of
from hpckit.transfer.engine import Options

EXAMPLES = (
    "hpckit fetch",
    "hpckit fetch train '*.png' --to figures",
    "hpckit fetch sweep/3 --list",
    "hpckit fetch train --code",
)

_ASK_ABOVE = 5 * 2**30


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("globs", nargs="*", metavar="GLOB", help="only these, as in .gitignore; braces work too")
    parser.add_argument("--to", metavar="DIR", help="a folder, or gs://BUCKET/FOLDER (default: hpckit-out/<id>)")
    parser.add_argument("--list", action="store_true", help="only list the outputs, with their sizes")
    text = "bring the code as it was shipped, in place of the outputs (default: to hpckit-out/<id>-code)"
    parser.add_argument("--code", action="store_true", help=text)
    transfer_report.add_flags(parser, yes="don't ask before more than 5 GiB")


def run(args: Namespace) -> None:
    if args.run:
        addresses.refuse_url(args.run, fix="name a run, and the destination with --to; `hpckit sync` copies from a URL")
    found, globs = _run_and_globs(args.run, args.globs)
    if args.list:
        outcome = fetching.list_outputs(selection_of(found), globs, code=args.code)
        transfer_report.print_files(outcome.sent)
        outcome.require_all_read()
        return
    chosen = Options(checksum=args.checksum, yes=args.yes, overwrite=args.overwrite, ask_above=_ASK_ABOVE)
    outcome = (fetching.download_code if args.code else fetching.download)(selection_of(found), globs, args.to, chosen)
    if not (outcome.sent or outcome.kept or outcome.unchanged or outcome.unread):
        part = selection_of(found).reference
        rest = f"; `hpckit fetch {found.id}` also brings what lies in the shared folder" if part != found.id else ""
        terminal.say(f"{part} has no outputs{' yet' if found.state.active else ''}{rest}")
        return
    transfer_report.conclude(outcome, "fetched")


def _run_and_globs(first: str | None, globs: list[str]) -> tuple[Run, list[str]]:
    """RUN may be left out before a glob."""
    try:
        return look_up(first), globs
    except InputError:
        if first and set(first) & set("*?[{."):
            return look_up(), [first, *globs]
        raise
