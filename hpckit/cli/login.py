"""Log in once, with a key, a password or a one-time code, and hold the connection.

Later commands use it and ask nothing, until `hpckit logout` or the profile's `ssh.idle` has passed unused.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from hpckit import backends, feedback, transports
from hpckit.cli import terminal
from hpckit.config import clusters
from hpckit.errors import UnreachableError

EXAMPLES = ("hpckit login rwth",)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "cluster", nargs="?", metavar="CLUSTER", help="a profile's name or path (default: as for submit)"
    )


def run(args: Namespace) -> None:
    profile = clusters.load(args.cluster)
    if not (ssh := profile.route):
        terminal.say(backends.connect(profile).login())
        return
    new = transports.login(ssh)
    with transports.connect(ssh) as transport:
        # The nodes too, while the password is at hand.
        nodes = dict.fromkeys(map(transport.hop, (*profile.nodes, *profile.mpi_nodes)))
        for node in nodes:
            node.warm_up()
        for node in nodes:
            try:
                node.run(":")
            except UnreachableError as error:
                feedback.warn(error.problem)
    if new:
        end = f"`hpckit logout {args.cluster or profile.name}`, or {profile.ssh.idle} without use"
        terminal.say(f"Logged in to {profile.name}. The connection is held until {end}.")
    else:
        terminal.say(f"Already logged in to {profile.name}.")
