"""Show which GPUs are free now: by partition or queue and model, or card by card where there is no scheduler."""

from argparse import ArgumentParser, Namespace

from hpckit import gpus
from hpckit.cli import options, terminal
from hpckit.config import clusters
from hpckit.errors import InputError
from hpckit.runs import free_gpus

EXAMPLES = ("hpckit gpus --cluster rwth", "hpckit gpus --cluster ntu --json", "hpckit gpus --all")


def configure(parser: ArgumentParser) -> None:
    options.add_cluster(parser)
    says = "on all your clusters: your own profiles, the default, and those that you have runs on"
    parser.add_argument("--all", action="store_true", help=says)
    options.add_json(parser)


def run(args: Namespace) -> None:
    if args.all and args.cluster:
        raise InputError("--all shows every cluster, and --cluster only one", "leave out one of them")
    if args.all:
        _show_all(args.json)
        return
    profile = clusters.load(args.cluster)
    rows = free_gpus.on(profile)
    if _are_cards(rows):
        headers = ["NODE", "CARD", "TYPE", "FREE", "NOTE"]
        cells = [[row.place, row.card, row.type, "yes" if row.free else "no", row.note] for row in rows]
    else:
        headers = ["PARTITION", "TYPE", "FREE", "TOTAL", "NOTE"]
        cells = [[row.place, row.type, row.free, row.total, row.note] for row in rows]
    terminal.report([row._asdict() for row in rows], args.json, headers, cells, f"{profile.name} has no GPUs.")


def _show_all(as_json: bool) -> None:
    found = free_gpus.everywhere()
    data = [{"cluster": name, **row._asdict()} for name, rows in found.items() for row in rows]
    cells = [
        [name, row.place, row.type, row.free, row.total, row.note]
        for name, rows in found.items()
        for row in (gpus.summed(rows) if _are_cards(rows) else rows)
    ]
    without = f"There are no GPUs on {', '.join(name for name, rows in found.items() if not rows)}."
    terminal.report(data, as_json, ["CLUSTER", "PLACE", "TYPE", "FREE", "TOTAL", "NOTE"], cells, without)
    if cells and not as_json and not all(found.values()):
        terminal.say(without)


def _are_cards(rows: list[gpus.Gpus]) -> bool:
    return bool(rows) and rows[0].card is not None
