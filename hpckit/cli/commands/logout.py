"""End the connection that `hpckit login` holds. Jobs keep running, and your own ssh masters are left alone."""

from argparse import Namespace

from hpckit.backends import login
from hpckit.cli import terminal
from hpckit.cli.commands.login import configure

__all__ = ["EXAMPLES", "configure", "run"]

EXAMPLES = ("hpckit logout rwth",)


def run(args: Namespace) -> None:
    terminal.say(login.find(args.cluster).log_out())
