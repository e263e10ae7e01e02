"""Show which GPUs are free now: by partition or queue and model, or card by card where there is no scheduler."""

from argparse import ArgumentParser, Namespace

from hpckit import backends, schedulers
from hpckit.cli import options, terminal
from hpckit.config import clusters
from hpckit.errors import HpckitError

EXAMPLES = ("hpckit gpus --cluster rwth", "hpckit gpus --cluster ntu --json")


def configure(parser: ArgumentParser) -> None:
    options.add_cluster(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    profile = clusters.load(args.cluster)
    schedulers.dialect(profile.scheduler).check_profile(profile)
    if not (read := backends.connect(profile).gpus):
        raise HpckitError(f"{profile.name} can't tell which GPUs are free")
    rows = read()
    if rows and rows[0].card is not None:
        headers = ["NODE", "CARD", "TYPE", "FREE", "NOTE"]
        cells = [[row.place, row.card, row.type, "yes" if row.free else "no", row.note] for row in rows]
    else:
        headers = ["PARTITION", "TYPE", "FREE", "TOTAL", "NOTE"]
        cells = [[row.place, row.type, row.free, row.total, row.note] for row in rows]
    terminal.report([row._asdict() for row in rows], args.json, headers, cells, f"{profile.name} has no GPUs.")
