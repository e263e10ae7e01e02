"""Show each point's params beside what it wrote to metrics.json."""

import json
import math
from argparse import ArgumentParser, Namespace
from typing import Any

from hpckit.cli import options, terminal
from hpckit.config.schema import did_you_mean
from hpckit.errors import InputError
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit results sweep --sort accuracy --descending", "hpckit results sweep --csv > results.csv")


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("--sort", metavar="COLUMN", help="sort by a param or a metric; empty cells come last")
    parser.add_argument("--descending", action="store_true", help="the largest first")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print CSV")
    formats.add_argument("--json", action="store_true", help="print JSON")


def run(args: Namespace) -> None:
    results = look_up(args.run).results()
    if not any(result["metrics"] for result in results):
        terminal.say("No job has left metrics in a metrics.json, in the folder that it started in.")
    own = ["step"] * (len({result["step"] for result in results}) > 1) + ["point", "state"]
    columns = {name: [result[name] for result in results] for name in own}
    for group in ("params", "metrics"):
        for name in {name: None for result in results for name in result[group]}:
            columns[f"{group}.{name}" if name in columns else name] = [result[group].get(name) for result in results]
    order = _order(columns, args.sort, args.descending) if args.sort else range(len(results))
    rows = [[_cell(column[n]) for column in columns.values()] for n in order]
    if args.json:
        terminal.print_json([results[n] for n in order])
    elif args.csv:
        terminal.print_csv([list(columns), *rows])
    else:
        headers = [name.upper() if name in own else name for name in columns]
        terminal.print_table(headers, [[f"{v:.6g}" if isinstance(v, float) else v for v in row] for row in rows])


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _order(columns: dict[str, list[Any]], name: str, descending: bool) -> list[int]:
    if name not in columns:
        fix = did_you_mean(name, list(columns)) or f"try {', '.join(columns)}"
        raise InputError(f"there is no column {name}", fix)
    cells = columns[name]
    filled = [n for n, cell in enumerate(cells) if cell is not None]
    filled.sort(key=lambda n: _rank(cells[n]), reverse=descending)
    return filled + [n for n, cell in enumerate(cells) if cell is None]


def _rank(cell: object) -> tuple[float, str]:
    """Params are text, but 9 still comes before 10."""
    try:
        return (math.inf if math.isnan(number := float(str(cell))) else number), ""
    except ValueError:
        return math.inf, str(cell)
