"""Joins each job's params with the metrics that it wrote."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from hpckit import feedback
from hpckit.formatting import show_names
from hpckit.records import CALLS_LABEL
from hpckit.runs import job_params
from hpckit.runs.results import metrics_files
from hpckit.runs.selection import Selection


def collect(selection: Selection, patterns: Sequence[str] = ()) -> list[dict[str, Any]]:
    """`patterns` take the place of the job's `metrics`."""
    record, jobs = selection.record, selection.jobs
    found = metrics_files.read(record, jobs, patterns)
    if CALLS_LABEL in record.labels and not patterns:
        from hpckit.runs.calls import returns

        found |= {key: numbers | found.get(key, {}) for key, numbers in returns.metrics(record, jobs).items()}
    rows, not_finite = [], []
    shown, sent = job_params.filled_in(record, jobs), job_params.submissions(record, jobs)
    for job, given, submission in zip(shown, job_params.of_jobs(record, jobs), sent, strict=True):
        metrics = found.get(job.key, {})
        finite = json.loads(json.dumps(metrics), parse_constant=lambda _: None)  # Python writes NaN, which is not JSON.
        not_finite += [
            f"{name} of {record.id}/{record.part_name(job)}" for name in metrics if finite.get(name) != metrics[name]
        ]
        fixed = {name: value for name, value in given.items() if name not in job.params}
        row = dict(step=job.step, point=job.point, state=job.state.value, params=job.params, metrics=finite)
        row |= dict(run=record.id, name=record.name, fixed_params=fixed)
        rows.append(row | dict(args=list(submission.args), code=submission.code or None))
    if not_finite:
        feedback.warn(f"NaN or infinite, and so left empty:{show_names(not_finite, 5)}")
    return rows


def warn_of_other_differences(selections: Sequence[Selection]) -> None:
    """Between jobs of one step, in what no column shows."""
    setups: dict[str, list[dict[str, object]]] = defaultdict(list)
    for each in selections:
        pairs = zip(each.jobs, job_params.submissions(each.record, each.jobs), strict=True)
        for (step, _), sent in {(job.step, sent.number): sent for job, sent in pairs}.items():
            plain = list(takewhile(lambda word: "=" not in word and not word.startswith("-"), sent.args))
            setups[step].append(job_params.setup(each.record, sent, step) | {"arguments": plain})
    names = {
        name: None
        for own in setups.values()
        for one in own
        for name in one
        if any(it.get(name) != one[name] for it in own)
    }
    if names:
        feedback.warn(f"these jobs also differ in {', '.join(names)}; `hpckit diff` shows how")
