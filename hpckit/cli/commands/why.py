"""Say why a run waits or died and what to change, or what it has used of what it asked for."""

from argparse import ArgumentParser, Namespace

from hpckit.cli import options, terminal
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit why", "hpckit why sweep/3", "hpckit why 4101 --cluster rwth")


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_cluster(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    explanations = look_up(args.run, cluster=args.cluster).why()
    if args.json:
        terminal.print_json([vars(each) for each in explanations])
    else:
        print(terminal.harmless("\n\n".join(map(str, explanations))))
