"""End the connection that `hpckit login` holds. Jobs keep running, and your own ssh masters are left alone."""

from __future__ import annotations

from argparse import Namespace

from hpckit import backends, transports
from hpckit.cli import terminal
from hpckit.cli.login import configure
from hpckit.config import clusters

__all__ = ["EXAMPLES", "configure", "run"]

EXAMPLES = ("hpckit logout rwth",)


def run(args: Namespace) -> None:
    profile = clusters.load(args.cluster)
    if not profile.route:
        terminal.say(backends.connect(profile).logout())
    elif transports.logout(profile.route):
        terminal.say(f"Logged out of {profile.name}.")
    else:
        terminal.say(f"hpckit holds no connection to {profile.name}.")
