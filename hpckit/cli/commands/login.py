"""Log in once, with a key, a password or a one-time code, and hold the connection.

Later commands use it and ask nothing, until `hpckit logout` or the profile's `ssh.idle` has passed unused.
"""

from argparse import ArgumentParser, Namespace

from hpckit.backends import login
from hpckit.cli import terminal

EXAMPLES = ("hpckit login rwth",)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "cluster", nargs="?", metavar="CLUSTER", help="a profile's name or path (default: as for submit)"
    )


def run(args: Namespace) -> None:
    terminal.say(login.find(args.cluster).log_in())
