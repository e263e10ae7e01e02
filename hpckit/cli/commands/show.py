"""Show what a run was: its command, params, overrides, resources, environment, inputs and code."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from hpckit import backends, registry, shell
from hpckit.cli import options, run_tables, terminal
from hpckit.config import layers
from hpckit.errors import HpckitError
from hpckit.records import MOST_UNCOMMITTED, Record
from hpckit.runs import annotating, describing, polling
from hpckit.runs.run import look_up, selection_of

EXAMPLES = ("hpckit show train", "hpckit show sweep/4 --json")

_LABEL_WIDTH, _MOST_VALUES = 13, 8

Lines = Iterator[tuple[str, list[str]]]  # Each has a label, and words that may go on further lines.


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    selection = selection_of(look_up(args.run))
    selection.record = _up_to_date(selection.record)
    shown = describing.describe(selection)
    if args.json:
        terminal.print_json(shown)
        return
    _print(_of_run(shown))
    for step in shown["steps"]:
        print()
        _print(_of_step(step, is_named=len(selection.record.steps) > 1))
    if len(shown["submissions"]) > 1:
        print()
        _print(_of_submissions(shown["submissions"]))


def _up_to_date(record: Record) -> Record:
    record = polling.poll_if_possible(record)
    if registry.find(record.profile.scheduler) and not record.stale:
        with suppress(HpckitError):  # All else is known without the cluster.
            return record if backends.connect(record.profile).polls_annotations else annotating.read_anew(record)
    return record


def _print(lines: Lines) -> None:
    for label, words in lines:
        if words:
            terminal.print_words(label.ljust(_LABEL_WIDTH - 1), words, _LABEL_WIDTH)


def _of_run(shown: Mapping[str, Any]) -> Lines:
    reference = "/".join(filter(None, (shown["id"], shown["part"])))
    yield "run", f"{reference} ({shown['name']}), {shown['state']} on {shown['cluster']}".split(" ")
    yield "submitted", [_moment(shown["created"])]
    yield "tags", ", ".join(shown["tags"]).split()
    yield "note", shown["note"].split()
    for label, key in (("rerun of", "rerun_of"), ("job file", "job_file"), ("works in", "chdir"), ("folder", "dir")):
        yield label, [shown[key]] if shown[key] else []
    yield "code", [shown["code"][:10], "from", str(shown["code_folder"])] if shown["code"] else ["none was shipped"]
    yield "commit", _commit(shown) if shown["code"] else []
    yield "overrides", _assignments(shown["overrides"])
    yield "arguments", list(map(shell.quote, shown["args"]))
    yield "inputs", _assignments({name: source.removeprefix("local:") for name, source in shown["inputs"].items()})


def _commit(shown: Mapping[str, Any]) -> list[str]:
    if not shown["commit"]:
        return ["none"]
    if shown["differs_from_commit"] is None:
        return f"{shown['commit']}; whether the code differed from it wasn't recorded".split()
    if not (names := shown["uncommitted"]):
        return f"{shown['commit']}, with no changes".split()
    rest = len(names) - _MOST_VALUES
    more = [f"and {rest}{' or' * (len(names) == MOST_UNCOMMITTED)} more"] if rest > 0 else []
    return [f"{shown['commit']},", "with changes to", *map(shell.quote, names[:_MOST_VALUES]), *more]


def _of_step(step: Mapping[str, Any], *, is_named: bool) -> Lines:
    yield "step", [step["name"]] if is_named else []
    command = step["command"] or ""
    lines = (
        [list(map(shell.quote, command))] if isinstance(command, tuple) else [[line] for line in command.splitlines()]
    )
    yield from (("" if number else "command", words) for number, words in enumerate(lines))
    yield "script", [step["script"]] if step["script"] else []
    yield "params", run_tables.assignments(step["params"])
    axes = {
        name: ",".join([*values[:_MOST_VALUES], *["..."] * (len(values) > _MOST_VALUES)])
        for name, values in step["sweep"].items()
    }
    yield "sweep", [f"{step['points']:,} points:", *run_tables.assignments(axes)] if axes else []
    yield "resources", _assignments(step["resources"])
    yield "environment", _assignments(step["environment"])
    yield "other keys", _assignments(step["keys"])


def _of_submissions(submissions: list[Mapping[str, Any]]) -> Lines:
    for before, each in zip([{}, *submissions], submissions, strict=False):
        earlier = before.get("overrides", {})
        words = [_moment(each["created"])]
        words += [f"code {each['code'][:10]}"] if each["code"] and each["code"] != before.get("code") else []
        words += _assignments(
            {key: value for key, value in each["overrides"].items() if earlier.get(key, ...) != value}
        )
        words += ["--", *map(shell.quote, each["args"])] if each["args"] != before.get("args", []) else []
        yield f"submission {each['submission']}", words


def _assignments(keys: Mapping[str, Any]) -> list[str]:
    pairs = layers.dotted_items(dict(keys))
    return [
        run_tables.assignments({name: value})[0]
        if isinstance(value, str)
        else f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in pairs
    ]


def _moment(seconds: float) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M", time.localtime(seconds))
