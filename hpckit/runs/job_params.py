"""The params that each job of a run was given, read from its record without a plan."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hpckit.config import layers, metrics, params, schema
from hpckit.records import Job, JobKey, Record, Submission


def of_jobs(record: Record, jobs: Sequence[Job]) -> list[dict[str, str]]:
    """The declared and the swept ones together."""
    pairs = list(zip(jobs, submissions(record, jobs), strict=True))
    distinct = {(sent.number, job.step): sent for job, sent in pairs}
    declared = {(number, step): of_step(record, sent, step) for (number, step), sent in distinct.items()}
    return [declared[sent.number, job.step] | job.params for job, sent in pairs]


def of_step(record: Record, submission: Submission, step: str) -> dict[str, str]:
    return params.stored(layers.of_step(_layers(record, submission), step))


def metrics_of(record: Record, step: str) -> Sequence[str]:
    """The patterns under `metrics`, as of the last submission."""
    written = _written(_layers(record, record.submissions[-1]), step, "metrics") or []
    return list(map(metrics.pattern, [written] if isinstance(written, str) else written))


def setup(record: Record, submission: Submission, step: str) -> dict[str, object]:
    """What decides a job's result besides its params, arguments and code, by dotted key."""
    stored = _layers(record, submission)
    inputs = {f"inputs.{name}": source for layer in stored for name, source in (layer.get("inputs") or {}).items()}
    return {"command": _written(stored, step, "command"), **inputs}


def _written(stored: Sequence[Any], step: str, key: str) -> Any:
    return next((part[key] for part in reversed(layers.of_step(stored, step)) if key in part), None)


def _layers(record: Record, submission: Submission) -> list[Any]:
    own = submission.layers
    return [*own[:1], schema.dump(record.profile.defaults), *own[1:]] if own else []


def submissions(record: Record, jobs: Sequence[Job]) -> list[Submission]:
    """The one that last had each job. A resume may have changed the params of only some."""
    by_number = {each.number: each for each in record.submissions}
    slots = record.array_slots() if len(by_number) > 1 else {}
    return [by_number[slots[job.key].submission] if job.key in slots else record.submissions[0] for job in jobs]


def last_changes(record: Record) -> dict[JobKey, Submission]:
    """For the jobs that a resume has given other params, arguments, inputs or another command, the last such resume."""
    known: dict[JobKey, object] = {}
    changes = {}
    for submission in record.submissions if len(record.submissions) > 1 else ():
        for batch in submission.batches:
            given = (
                of_step(record, submission, batch.step),
                list(submission.args),
                setup(record, submission, batch.step),
            )
            for key in ((batch.step, point) for _, points in batch.slots() for point in points):
                if known.get(key, given) != given:
                    changes[key] = submission
                known[key] = given
    return changes


def filled_in(record: Record, jobs: Sequence[Job]) -> Sequence[Job]:
    """As users see them: a plain job with all of its params, and a point with a value for each swept name."""
    swept = {step.name: sweep.names for step in record.steps if (sweep := step.sweep)}
    is_plain = len(record.steps) == 1 and not swept
    if not is_plain and all(len(job.params) == len(swept.get(job.step, ())) for job in jobs):
        return jobs
    shown = []
    for job, given in zip(jobs, of_jobs(record, jobs), strict=True):
        own = given if is_plain else {name: given[name] for name in swept.get(job.step, ()) if name in given}
        shown.append(job if own == job.params else replace(job, params=own))
    return shown


def common(rows: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Those that all have alike."""
    first = rows[0] if rows else {}
    return {name: value for name, value in first.items() if all(row.get(name) == value for row in rows)}


def of_arguments(words: Sequence[str]) -> dict[str, str]:
    """What the words after -- look like setting: `--lr 0.1`, `--lr=0.1`, `lr=0.1` and `--layers 64 64`."""
    found: dict[str, list[str]] = {}
    values: list[str] = []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name.lstrip("+-"):
            found[name.lstrip("+-")], values = [value], []
        elif re.match(r"--?[A-Za-z]", word):
            values = found[word.lstrip("-")] = []
        else:
            values.append(word)
    return {
        name: str(params.ListText.of(each)) if each[1:] else "".join(each or ["true"]) for name, each in found.items()
    }
