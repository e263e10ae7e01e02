"""Start a new run with an earlier run's job and frozen code, or with one of its points or steps.

Words after -- replace the command's arguments.
"""

from argparse import ArgumentParser, Namespace

from hpckit.cli import follow, options
from hpckit.runs.run import look_up, rerun

EXAMPLES = ("hpckit rerun sweep/4 --set params.epochs=100 --time 12h", "hpckit rerun train --cluster rwth")
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    follow.add_flags(parser, new=False)
    parser.add_argument("-c", "--cluster", metavar="C", help="run it there, with its frozen code")
    options.add_annotations(parser)


def run(args: Namespace) -> int:
    started = rerun(
        look_up(args.run, prefer_here=True),
        options.overrides(args),
        args=args.rest if args.has_rest else None,
        cluster=args.cluster,
        fresh_code=args.fresh_code,
        yes=args.yes,
        inside=args.inside,
        annotations=options.annotations_of(args),
    )
    return follow.announce(started, args)
