"""Runs a stored job again: as a new run, or whatever the same run left undone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from hpckit import feedback
from hpckit.backends.base import Order, Origin
from hpckit.config import schema
from hpckit.config.document import Where
from hpckit.config.job import OVERRIDES
from hpckit.config.request import Request
from hpckit.config.schema import Problems
from hpckit.errors import HpckitError, InputError
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record, Submission
from hpckit.runs import index, planning, submitting
from hpckit.states import State


def stored_request(record: Record) -> Request:
    """What the run was last submitted as."""
    source, last = f"run {record.id}", _last_sent(record) or record.submissions[0]
    layers = tuple(schema.load(OVERRIDES, layer, Where(source)) for layer in last.layers)
    return Request(record.profile, layers, tuple(last.args), source)


def rerun(record: Record, overrides: Mapping[str, object], *, fresh_code: bool, yes: bool) -> Record:
    plan = _plan(record, overrides, fresh_code)
    return submitting.start(plan, origin=None if fresh_code else _origin(record, plan), labels=record.labels, yes=yes)


def resume(
    record: Record,
    jobs: Sequence[Job],
    overrides: Mapping[str, object],
    *,
    fresh_code: bool,
    from_step: str | None,
    yes: bool,
) -> None:
    if record.active:
        raise HpckitError(f"run {record.id} is still active", "wait for it, or cancel it first")
    if not _last_sent(record):
        raise HpckitError(f"run {record.id} never reached the scheduler", "submit its job file again")
    again = _from(record, from_step) if from_step else set()
    undone = [job for job in jobs if job.state is not State.COMPLETED or job.step in again]
    if not undone:
        raise HpckitError(f"all of run {record.id} has completed", f"for a new run: hpckit rerun {record.id}")
    plan = _plan(record, overrides, fresh_code)
    shapes = [
        [step._replace(outputs=()) for step in steps] for steps in (map(submitting.describe, plan.steps), record.steps)
    ]
    if shapes[0] != shapes[1]:
        raise InputError("a resume can't change the run's steps or points", f"use `hpckit rerun {record.id}` for that")
    plan, secrets = submitting.prepare(plan, [plan.step(name) for name in {job.step for job in undone}])
    code = submitting.snapshot(plan) if fresh_code else _origin(record, plan)
    new_inputs = any(key.partition(".")[0] == "inputs" for key in overrides)
    earlier = [run for run_id in record.submissions[0].after for run in index.select("id = ?", run_id)]
    after = submitting.still_active(earlier, plan)
    submitting.send(Order(record, plan, code, secrets, after, inputs_in_place=not new_inputs, yes=yes), undone)


def _plan(record: Record, overrides: Mapping[str, object], fresh_code: bool) -> Plan:
    problems = Problems()
    request = stored_request(record).overridden(overrides, problems)
    for key in overrides:
        if key.partition(".")[0] == "code" and not fresh_code:
            problems.add(Where("--set"), key, "the code is frozen", "add --fresh-code")
    problems.check()
    return planning.checked(request)


def _last_sent(record: Record) -> Submission | None:
    return next((submission for submission in reversed(record.submissions) if submission.batches), None)


def _origin(record: Record, plan: Plan) -> Origin | None:
    """The run's frozen code. Says so if this machine's files have changed since."""
    last = _last_sent(record)
    if not last:
        raise HpckitError(f"run {record.id} never reached the cluster, so its code isn't there", "add --fresh-code")
    if not last.code:
        return None
    with suppress(HpckitError):  # The folder may be on another machine.
        if (present := submitting.snapshot(plan)) and present.id != last.code:
            feedback.warn(f"the files in {present.root} differ from the frozen code that runs; --fresh-code ships them")
    return Origin(record, last.number)


def _from(record: Record, first: str) -> set[str]:
    """A step, and all that need it."""
    if first not in (names := [step.name for step in record.steps]):
        raise InputError(f"run {record.id} has no step {first}", f"its steps are {', '.join(names)}")
    found = {first}
    for step in record.steps:
        if found.intersection(step.needs):
            found.add(step.name)
    return found
