"""Sums up results that differ only in what isn't asked about, such as their seeds."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from hpckit import feedback
from hpckit.config.schema import did_you_mean
from hpckit.errors import InputError
from hpckit.formatting import show_names
from hpckit.plan.steps import ONLY_STEP
from hpckit.runs import job_params
from hpckit.runs.searching import comparable
from hpckit.states import State

Row = Mapping[str, Any]


def given(row: Row) -> dict[str, str]:
    """Its params, and what its arguments look like setting."""
    return {**row["params"], **row["fixed_params"], **job_params.of_arguments(row["args"])}


def settings(row: Row) -> dict[str, str]:
    """What a result can be grouped by."""
    return {**{key: row[key] for key in ("run", "name", "step", "code")}, **given(row)}


def varying(rows: Sequence[Row]) -> list[str]:
    """The params that aren't the same in all."""
    values = list(map(given, rows))
    names = {name: None for each in values for name in each}
    return [name for name in names if len({name in each and comparable(each[name]) for each in values}) > 1]


def completed(rows: Sequence[Row], purpose: str) -> list[Row]:
    """A job that was cut short may have left the metrics of an early epoch."""
    steps = {(row["run"], row["step"]) for row in rows if row["metrics"]}
    rows = [
        row
        for row in rows
        if (row["run"], row["step"]) in steps or row["point"] is not None or row["step"] == ONLY_STEP
    ]
    if others := [f"{reference(row)}: {row['state']}" for row in rows if row["state"] != State.COMPLETED]:
        feedback.warn(f"these haven't completed, and are left out of {purpose}:{show_names(others, 5)}")
    return [row for row in rows if row["state"] == State.COMPLETED and (row["run"], row["step"]) in steps]


def grouped(rows: Sequence[Row], keys: Sequence[str]) -> list[dict[str, Any]]:
    known = list({name: None for row in rows for name in settings(row)})
    for key in (key for key in keys if key not in known):
        raise InputError(f"--group-by: there is no param {key}", did_you_mean(key, known) or f"try {', '.join(known)}")
    groups: dict[tuple[str | None, ...], list[Row]] = {}
    for row in completed(rows, "the means"):
        values = map(settings(row).get, keys)
        groups.setdefault(tuple(None if value is None else comparable(value) for value in values), []).append(row)
    pooled = {name: None for group in groups.values() for name in varying(group)}
    pooled |= {
        key: None
        for key in ("run", "step", "code")
        for group in groups.values()
        if len({row[key] for row in group}) > 1
    }
    if pooled:
        feedback.note(f"Each mean is over: {', '.join(pooled)}")
    return [
        {"params": {key: settings(group[0]).get(key) for key in keys}, "n": len(group), "metrics": _summaries(group)}
        for group in groups.values()
    ]


def reference(row: Row) -> str:
    parts = [row["run"], None if row["step"] == ONLY_STEP else row["step"], row["point"]]
    return "/".join(str(part) for part in parts if part is not None)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e150  # A sum of squares has to fit a float.


def _summaries(group: Sequence[Row]) -> dict[str, dict[str, float | None]]:
    found: dict[str, dict[str, float | None]] = {}
    for name in {name: None for row in group for name in row["metrics"]}:
        if values := [float(value) for row in group if is_number(value := row["metrics"].get(name))]:
            spread = statistics.stdev(values) if len(values) > 1 else None
            found[name] = dict(
                mean=statistics.mean(values), std=spread, min=min(values), max=max(values), n=len(values)
            )
    return found
