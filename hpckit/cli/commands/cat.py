"""Print one of a run's files, whether the run is going on or has ended."""

import sys
from argparse import ArgumentParser, Namespace

from hpckit.cli import follow, log_view, options
from hpckit.runs import browsing
from hpckit.runs.logs import Piece
from hpckit.runs.run import look_up, selection_of

EXAMPLES = ("hpckit cat train metrics.json", "hpckit cat sweep/4 logs/train.log --tail 20 -f")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="an id, a job's name, or a part such as RUN/3")
    parser.add_argument("path", metavar="PATH", help="from the folder that the job starts in")
    parser.add_argument("--tail", type=options.count, metavar="N", help="start with the last N lines")
    text = "print what is added until the run ends, and exit with its status"
    parser.add_argument("-f", "--follow", action="store_true", help=text)


def run(args: Namespace) -> int:
    found = look_up(args.run)
    chunks = browsing.read(selection_of(found), args.path, tail=args.tail, follow=args.follow)
    pieces = (Piece("", data, last=False) for data in chunks)
    if not args.follow:
        log_view.show(pieces, sys.stdout, labelled=False)
        return 0
    with follow.detachable(found):
        log_view.show(pieces, sys.stdout, labelled=False)
    return follow.conclude(found)
