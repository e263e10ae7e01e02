"""Show which GPUs are free now: by partition or queue and model, or card by card where there is no scheduler."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from hpckit import backends
from hpckit.cli import options, terminal
from hpckit.config import clusters

EXAMPLES = ("hpckit gpus --cluster rwth", "hpckit gpus --cluster ntu --json")


def configure(parser: ArgumentParser) -> None:
    options.add_cluster(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    profile = clusters.load(args.cluster)
    rows = backends.connect(profile).gpus()
    if args.json:
        terminal.print_json([row._asdict() for row in rows])
    elif not rows:
        terminal.say(f"{profile.name} has no GPUs.")
    elif rows[0].card is None:
        cells = [(row.place, row.type, row.free, row.total, row.note) for row in rows]
        terminal.print_table(["PARTITION", "TYPE", "FREE", "TOTAL", "NOTE"], cells)
    else:
        cards = [(row.place, row.card, row.type, "yes" if row.free else "no", row.note) for row in rows]
        terminal.print_table(["NODE", "CARD", "TYPE", "FREE", "NOTE"], cards)
