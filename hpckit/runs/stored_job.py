"""The job that a run was submitted as, from its record."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from hpckit import importing, schedulers
from hpckit.config import schema
from hpckit.config.job import OVERRIDES
from hpckit.config.request import Allocation, Request
from hpckit.config.schema.yaml_reader import Where
from hpckit.config.units import parse_indices
from hpckit.plan.planner import make_plan
from hpckit.plan.steps import Plan
from hpckit.records import Record, Submission
from hpckit.runs import finding
from hpckit.runs.selection import Selection
from hpckit.runtime import protocol


def last_sent(record: Record) -> Submission | None:
    return next((submission for submission in reversed(record.submissions) if submission.batches), None)


def latest(record: Record) -> Submission:
    return last_sent(record) or record.submissions[0]


def submissions_of(selection: Selection) -> list[Submission]:
    """Those that last ran any of these jobs, the oldest first."""
    slots = selection.record.array_slots()
    numbers = {slots[job.key].submission for job in selection.jobs if job.key in slots}
    return [each for each in selection.record.submissions if each.number in numbers] or [latest(selection.record)]


def request(record: Record, submission: Submission | None = None) -> Request:
    source, sent = f"run {record.id}", submission or latest(record)
    loaded = tuple(schema.load(OVERRIDES, layer, Where(source)) for layer in sent.layers)
    return Request(record.profile, loaded, tuple(sent.args), source, flags=sent.overrides, files=sent.files)


def request_of(selection: Selection, submission: Submission) -> Request:
    """Of a sweep's point, with its values as params."""
    asked = request(selection.record, submission)
    job = selection.jobs[0]
    return asked.at_point(job.params, job.step) if selection.point is not None and job.params else asked


def plan(record: Record, submission: Submission | None = None) -> Plan:
    sent = submission or latest(record)
    asked = request(record, sent)
    if sent.allocation:
        asked = replace(asked, allocation=Allocation(protocol.run_of(sent.allocation)))
    if sent.number > 1:
        steps = (batch.step for batch in sent.batches for _ in parse_indices(batch.points))
        asked = replace(asked, points_left=counts(record, steps))
    return unchecked(asked)


def unchecked(asked: Request) -> Plan:
    """The site took it once, so its scheduler's objections are not asked for."""
    return make_plan(asked, lambda step, profile: (), schedulers.dialect(asked.profile.scheduler))


def counts(record: Record, steps: Iterable[str]) -> dict[str, int]:
    return {step.name: 0 for step in record.steps} | Counter(steps)


def file_name(record: Record) -> Path | None:
    """Of its job file, on the machine that submitted it."""
    if finding.SUBMITTED_IN in record.labels:
        return Path(record.labels[finding.JOB_FILE]) if finding.JOB_FILE in record.labels else None
    # Without the labels: the first layer has the file's stem as the default name.
    stem = next((layer.get("name") for layer in record.submissions[0].layers), "")
    candidates = (Path(finding.job_folder(record), f"{stem}{suffix}") for suffix in importing.DATA_SUFFIXES)
    return next((path for path in candidates if path.is_file()), None)
