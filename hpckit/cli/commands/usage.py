"""Add up core-hours and GPU-hours: your own, or those of everyone in an account."""

import time
from argparse import ArgumentParser, Namespace

from hpckit.cli import moments, options, terminal
from hpckit.config import clusters
from hpckit.runs import usage

EXAMPLES = ("hpckit usage --since 7d", "hpckit usage --cluster rwth --account rwth1234 --since 2026-10-01")


def configure(parser: ArgumentParser) -> None:
    options.add_cluster(parser)
    parser.add_argument("--account", metavar="A", help="every user's jobs in this account")
    parser.add_argument("--since", default="30d", metavar="D", help=f"{moments.HELP} (default: 30d)")
    options.add_json(parser)


def run(args: Namespace) -> None:
    seconds = min(max(round(time.time() - moments.since(args.since)), 1), int(time.time()) - 86400)
    rows = usage.totals(clusters.load(args.cluster), args.account, seconds)
    cells = [[r["account"], r["user"], r["jobs"], f"{r['core_hours']:,.2f}", f"{r['gpu_hours']:,.2f}"] for r in rows]
    headers = ["ACCOUNT", "USER", "JOBS", "CORE-HOURS", "GPU-HOURS"]
    terminal.report(rows, args.json, headers, cells, "No job ran in that time.")
