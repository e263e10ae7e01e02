"""Show each job's params beside the metrics that it wrote, for one run or several."""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from hpckit import feedback
from hpckit.cli import options, run_tables, terminal
from hpckit.config import annotations, metrics
from hpckit.config.schema import did_you_mean
from hpckit.errors import HpckitError, InputError
from hpckit.formatting import show_names
from hpckit.runs import results
from hpckit.runs.results import grouping, plotting
from hpckit.runs.results.grouping import Row
from hpckit.runs.run import Run, look_up, selection_of

EXAMPLES = (
    "hpckit results sweep --sort accuracy --descending",
    "hpckit results baseline big-lr --csv > results.csv",
    "hpckit results sweep --group-by lr --plot lr.png --metric accuracy",
)

Columns = dict[str, list[Any]]


def configure(parser: ArgumentParser) -> None:
    text = "ids, jobs' names, or parts such as RUN/3 (default: the latest)"
    parser.add_argument("runs", nargs="*", metavar="RUN", help=text)
    tag = options.checked(annotations.tag)
    parser.add_argument("--tag", action="append", default=[], type=tag, metavar="T", help="all runs with this tag, too")
    parser.add_argument("--sort", metavar="COLUMN", help="sort by a param or a metric; empty cells come last")
    parser.add_argument("--descending", action="store_true", help="the largest first")
    text = "a row for each value of this param, with means and standard deviations; also lr,depth"
    parser.add_argument("--group-by", action="append", default=[], metavar="KEY", help=text)
    text = "read these files, in place of the job's `metrics`"
    file = options.checked(metrics.pattern)
    parser.add_argument("--read", action="append", default=[], type=file, metavar="GLOB", help=text)
    text = "draw a metric against the params, as .png, .svg or .pdf; needs the extra `plot`"
    parser.add_argument("--plot", type=options.local_path, metavar="FILE", help=text)
    parser.add_argument("--metric", metavar="NAME", help="the one to draw (default: that of --sort, or the only one)")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print CSV")
    formats.add_argument("--json", action="store_true", help="print JSON")


def run(args: Namespace) -> None:
    if args.metric and not args.plot:
        raise InputError("--metric says what --plot draws", "add --plot FILE; for where metrics lie, there is --read")
    if args.descending and not args.sort:
        feedback.warn("--descending does nothing without --sort")
    if args.plot:
        plotting.check(args.plot)
    named = [look_up(name) for name in args.runs or ([] if args.tag else [None])]
    selections = list(map(selection_of, [*named, *_tagged(args.tag)]))
    collected = (row for each in selections for row in results.collect(each.refresh(), args.read))
    rows: Sequence[Row] = list({(row["run"], row["step"], row["point"]): row for row in collected}.values())
    results.warn_of_other_differences(selections)
    _tell_of_missing_metrics(rows)
    keys = [key.strip().removeprefix("params.") for given in args.group_by for key in given.split(",")]
    shown = grouping.grouped(rows, keys) if keys else rows
    own, columns, common = _group_columns(shown, keys, args.csv) if keys else _columns(rows, args.csv)
    order = (
        _order(_sortable(shown, columns, keys) | common, args.sort, args.descending) if args.sort else range(len(shown))
    )
    if args.plot:
        _plot(shown, keys, args)
    table = [[_cell(column[n]) for column in columns.values()] for n in order]
    if args.json:
        terminal.print_json([shown[n] for n in order])
    elif args.csv:
        terminal.print_csv([list(columns), *table])
    elif table:
        headers = [name.upper() if name in own else name for name in columns]
        cells = [[f"{v:.6g}" if isinstance(v, float) else v for v in row] for row in table]
        terminal.print_table(headers, cells, keys=len(keys) or own.index("state") + ("point" not in own))
        if common:
            terminal.print_words("\nParams of all:", run_tables.assignments({k: v[0] for k, v in common.items()}))


def _tagged(tags: Sequence[str]) -> list[Run]:
    if not tags:
        return []
    from hpckit.runs import searching

    if not (found := searching.search(searching.Query(tags=tags), (), None, None, waiting=False)):
        raise InputError(
            f"no run has the tag {' and '.join(tags)}", "`hpckit status --cluster C` finds other machines' runs"
        )
    return found[::-1]


def _tell_of_missing_metrics(rows: Sequence[Row]) -> None:
    if not (writing := {row["step"] for row in rows if row["metrics"]}):
        terminal.say(
            "No job has left metrics in a metrics.json, in the folder that it started in, or where `metrics` says."
            " --read GLOB looks elsewhere."
        )
    lacking = (row for row in rows if row["step"] in writing and row["state"] == "completed" and not row["metrics"])
    if names := list(map(grouping.reference, lacking)):
        feedback.warn(f"these completed, but have no metrics:{show_names(names, 5)}")


def _columns(rows: Sequence[Row], as_csv: bool) -> tuple[list[str], Columns, Columns]:
    """The names of hpckit's own, all that make the table, and those of the params that are said once."""
    own = [name for name in ("run", "name", "step") if len({row[name] for row in rows}) > 1] + ["point", "state"]
    columns = {name: [row[name] for row in rows] for name in own}
    given = list(map(grouping.given, rows))
    early, common = grouping.varying(rows), Columns()
    if as_csv or len(rows) == 1:  # One run's CSV has its other params at the end.
        early = list(dict.fromkeys([*(name for row in rows for name in row["params"]), *early * ("run" in own)]))
    late = [name for name in {name: None for each in given for name in each} if name not in early]
    for name in early:
        _add(columns, "params", name, [each.get(name) for each in given])
    for name in {name: None for row in rows for name in row["metrics"]}:
        _add(columns, "metrics", name, [row["metrics"].get(name) for row in rows])
    for name in late:
        _add(columns if as_csv else common, "params", name, [each.get(name) for each in given])
    if len({row["code"] for row in rows}) > 1 and "code" not in columns:
        own, columns["code"] = [*own, "code"], [(row["code"] or "")[:10] for row in rows]
    return own, columns, common


def _group_columns(groups: Sequence[Row], keys: Sequence[str], as_csv: bool) -> tuple[list[str], Columns, Columns]:
    columns = {key: [group["params"][key] for group in groups] for key in keys}
    count = "jobs" if "jobs" not in columns else "job count"
    columns[count] = [group["n"] for group in groups]
    for name in {name: None for group in groups for name in group["metrics"]}:
        summaries = [group["metrics"].get(name, {}) for group in groups]
        if as_csv:
            for figure in ("mean", "std", "min", "max", "n"):
                _add(columns, "metrics", f"{name}.{figure}", [each.get(figure) for each in summaries])
        else:
            _add(columns, "metrics", name, [_summary(*pair) for pair in zip(summaries, columns[count], strict=True)])
    return [count], columns, {}


def _summary(summary: Mapping[str, Any], count: int) -> str:
    if not summary:
        return ""
    spread = "" if summary["std"] is None else f" \u00b1 {summary['std']:.2g}"
    return f"{summary['mean']:.6g}{spread}" + (f" (of {summary['n']})" if summary["n"] < count else "")


def _add(columns: Columns, group: str, name: str, cells: list[Any]) -> None:
    columns[f"{group}.{name}" if name in columns else name] = cells


def _sortable(shown: Sequence[Row], columns: Columns, keys: Sequence[str]) -> Columns:
    """Groups sort by their means."""
    names = {name for group in shown for name in group["metrics"] if name not in keys} if keys else ()
    return columns | {name: [group["metrics"].get(name, {}).get("mean") for group in shown] for name in names}


def _plot(shown: Sequence[Row], keys: Sequence[str], args: Namespace) -> None:
    rows = shown if keys else grouping.completed(shown, "the plot")
    names = list({name: None for row in rows for name, v in row["metrics"].items() if keys or grouping.is_number(v)})
    if not names:
        raise HpckitError("--plot: no job that has completed has a metric that is a number")
    metric = args.metric or (args.sort if args.sort in names else names[0] if len(names) == 1 else None)
    if not metric or metric not in names:
        problem = f"there is no metric {metric} that is a number" if metric else "there are several metrics"
        raise InputError(f"--plot: {problem}", f"name one with --metric: {', '.join(names)}")
    pairs = [(row, row["metrics"][metric]) for row in rows if metric in row["metrics"]]
    if keys:
        marks = [plotting.Marker(row["params"], it["mean"], it["std"], "") for row, it in pairs]
    else:
        pairs = [(row, value) for row, value in pairs if grouping.is_number(value)]
        marks = [plotting.Marker(grouping.settings(row), it, None, f"{row['run']} {row['name']}") for row, it in pairs]
    plotting.draw(marks, keys or grouping.varying(rows) or ["run"], metric, args.plot)
    terminal.say(f"Drew {metric} in {args.plot}.")


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _order(columns: Columns, name: str, descending: bool) -> list[int]:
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
