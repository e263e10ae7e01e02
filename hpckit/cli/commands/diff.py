"""Compare a run's job and code with another run's, or with your folder as it is now, as a unified diff."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpckit.cli import options, terminal
from hpckit.runs import comparing
from hpckit.runs.run import look_up, selection_of

EXAMPLES = ("hpckit diff train", "hpckit diff k3x9 m2pq", "hpckit diff sweep/3 sweep/4", "hpckit diff k3x9 . --code")

_COLOURS = {"diff ": 1, "--- ": 1, "+++ ": 1, "@@": 36, "-": 31, "+": 32}


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser, default="this folder's latest")
    text = "another run, or a folder such as . (default: the one that RUN's code came from)"
    parser.add_argument("other", nargs="?", metavar="OTHER", help=text)
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--job", action="store_true", help="only the job, which needs no connection")
    only.add_argument("--code", action="store_true", help="only the code, as a patch for `git apply`")


def run(args: Namespace) -> None:
    first = selection_of(look_up(args.run, prefer_here=args.run is None))
    is_folder = args.other is not None and (args.other.startswith((".", "~")) or Path(args.other).is_absolute())
    other = Path(args.other).expanduser() if is_folder else args.other is not None and selection_of(look_up(args.other))
    is_same, in_colour = True, not os.environ.get("NO_COLOR")
    for line in comparing.lines(first, other or None, job=not args.code, code=not args.job):
        is_same = False
        if not sys.stdout.isatty():
            sys.stdout.buffer.write(line)
            continue
        text = terminal.harmless(line.decode(errors="replace")).removesuffix("\n")
        colour = next((code for start, code in _COLOURS.items() if text.startswith(start)), None)
        print(f"\x1b[{colour}m{text}\x1b[0m" if colour and in_colour else text)
    if is_same:
        terminal.say("No differences.")
