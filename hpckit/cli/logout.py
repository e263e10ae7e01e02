"""End the connection that `hpckit login` holds. Jobs keep running, and your own ssh masters are left alone."""

from __future__ import annotations

from argparse import Namespace

from hpckit import transports
from hpckit.cli import terminal
from hpckit.cli.login import configure, route_of
from hpckit.config import clusters

__all__ = ["EXAMPLES", "configure", "run"]

EXAMPLES = ("hpckit logout rwth",)


def run(args: Namespace) -> None:
    profile = clusters.load(args.cluster)
    ended = transports.logout(route_of(profile))
    terminal.say(f"Logged out of {profile.name}." if ended else f"hpckit holds no connection to {profile.name}.")
