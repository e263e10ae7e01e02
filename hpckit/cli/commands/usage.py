"""Add up core-hours and GPU-hours: your own, or those of everyone in an account."""

import re
import time
from argparse import ArgumentParser, Namespace
from datetime import datetime

from hpckit.cli import options, terminal
from hpckit.config import clusters
from hpckit.config.units import Duration
from hpckit.errors import InputError
from hpckit.runs import usage

EXAMPLES = ("hpckit usage --since 7d", "hpckit usage --cluster rwth --account rwth1234 --since 2026-10-01")


def configure(parser: ArgumentParser) -> None:
    options.add_cluster(parser)
    parser.add_argument("--account", metavar="A", help="every user's jobs in this account")
    parser.add_argument("--since", default="30d", metavar="D", help="a date, or how long ago (default: 30d)")
    options.add_json(parser)


def run(args: Namespace) -> None:
    seconds = _seconds_since(args.since)
    rows = usage.totals(clusters.load(args.cluster), args.account, seconds)
    cells = [[r["account"], r["user"], r["jobs"], f"{r['core_hours']:,.2f}", f"{r['gpu_hours']:,.2f}"] for r in rows]
    headers = ["ACCOUNT", "USER", "JOBS", "CORE-HOURS", "GPU-HOURS"]
    terminal.report(rows, args.json, headers, cells, "No job ran in that time.")


def _seconds_since(text: str) -> int:
    try:
        if re.match(r"\d{4}-\d\d-", text):
            seconds = round(time.time() - datetime.fromisoformat(text).timestamp())
        else:
            seconds = Duration.parse(text).seconds
    except (InputError, ValueError, OverflowError):
        seconds = 0
    if seconds <= 0:
        raise InputError(f'--since: "{text}" is no time in the past', "write a date such as 2026-10-01, or a span: 7d")
    return min(seconds, int(time.time()) - 86400)
