"""Print a run's log, with all of its attempts. For a sweep or a pipeline, each line names its job."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from hpckit.cli import following, options, terminal
from hpckit.runs import watching
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit logs -f", "hpckit logs sweep/3 --tail 20")


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="go on to the end, and exit with the run's status")
    parser.add_argument("-n", "--tail", type=options.count, metavar="N", help="start with the last N lines")


def run(args: Namespace) -> int:
    found = look_up(args.run)
    if args.follow:
        with following.detachable(found):
            following.print_log(found.logs(follow=True, tail=args.tail))
        return following.conclude(found)
    following.print_log(found.logs(tail=args.tail))
    if not any(job.attempt for job in found.jobs):
        terminal.say(f"{found.id} has no log: {watching.summarize(found.jobs)}")
    return 0
