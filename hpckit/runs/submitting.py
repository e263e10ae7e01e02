"""Makes a run from a plan, and submits it exactly once."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hpckit import backends, feedback
from hpckit.backends.base import EarlierCode, SubmitRequest, UnsureError
from hpckit.backends.files import sharing
from hpckit.backends.staging import batches, inputs
from hpckit.config import clusters, schema
from hpckit.config.units import format_indices
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.plan import cost, notices
from hpckit.plan.steps import Plan, Step
from hpckit.records import INTERACTIVE_LABEL, MOST_UNCOMMITTED, Job, Record, StepRecord, Submission, new_id
from hpckit.runs import allocations, index, polling, preparing, unused_params
from hpckit.runs.frozen_copy import differences
from hpckit.states import State
from hpckit.transfer import globs
from hpckit.transfer.code.snapshot import Snapshot


def start(
    plan: Plan,
    *,
    after: Sequence[Record] = (),
    earlier_code: EarlierCode | Snapshot | None = None,
    labels: Mapping[str, str] | None = None,
    yes: bool = False,
    allocation: Record | None = None,
    lends_terminal: bool = False,
    is_followed: bool = False,
    calls: bytes = b"",
) -> Record:
    """Submit a new run. With `earlier_code`, its code is that submission's and not this machine's."""
    plan, secrets = preparing.prepare(plan, plan.steps)
    present = None if earlier_code else snapshot(plan)
    code = earlier_code or present
    if not earlier_code:
        unused_params.warn_of_sweeps(plan)
    awaited = still_active(after, plan)
    if not earlier_code and INTERACTIVE_LABEL not in (labels or {}):
        labels = {**(labels or {}), **differences.announce(plan, present, after, awaited)}
    # Frozen code, needed runs and their files are all on the machine that ran them.
    related = [*awaited, *([code.run] if isinstance(code, EarlierCode) else []), *_input_runs(plan)]
    node = allocation.node if allocation else backends.connect(plan.profile).choose_node(plan, related)
    record = Record(new_id(), plan.name, time.time(), list(map(describe, plan.steps)), node=node, labels=labels or {})
    record = replace(record, frozen_profile=clusters.freeze(plan.profile), jobs=record.fresh_jobs())
    record = replace(record, tags=sorted(plan.tags), note=plan.note)
    request = SubmitRequest(record, plan, code, secrets, awaited, yes=yes, allocation=allocation, calls=calls)
    return send(replace(request, lends_terminal=lends_terminal, is_followed=is_followed), record.jobs)


def likely_node(plan: Plan, after: Sequence[Record]) -> str | None:
    """The machine that `start` would choose now."""
    related = [*still_active(after, plan), *_input_runs(preparing.with_pinned_inputs(plan))]
    return backends.connect(plan.profile).choose_node(plan, related)


def snapshot(plan: Plan) -> Snapshot | None:
    code = plan.code
    if not isinstance(code.root, str):
        return None
    if not Path(code.root).is_dir():
        raise InputError(f"{plan.request.source}: code: there is no folder {code.root}", "or write `code: false`")
    # An input is uploaded apart from the code, once for all runs.
    uploads = [Path(source.removeprefix("local:")) for source in plan.inputs.values() if source.startswith("local:")]
    inside = [f"/{path.relative_to(code.root).as_posix()}" for path in uploads if Path(code.root) in path.parents]
    return Snapshot(
        Path(code.root),
        include=code.include,
        exclude=[*code.exclude, *map(globs.escape, inside)],
        max_bytes=code.max_size.bytes,
        destination=plan.profile.address,
    )


def describe(step: Step) -> StepRecord:
    grid = {name: list(axis) for name, axis in step.sweep.grid.items()} if step.sweep else None
    chosen = list(step.sweep.chosen) if step.sweep else []
    outputs = list(step.output_templates)
    record = StepRecord(step.name, list(step.needs), outputs, format_indices(step.array), grid, chosen)
    return record._replace(needs_end=list(step.needs_end), chdir=step.chdir)


def send(request: SubmitRequest, jobs: Sequence[Job]) -> Record:
    """Submit these jobs of the request's run, as its next submission."""
    allocations.check_awaited(request.after, request.allocation)
    if request.allocation:
        allocations.warn_of_its_end(request.plan, request.allocation)
    elif statement := cost.statement(request.plan, cost.LARGE):
        feedback.note(statement)
    request = replace(request, sources=_check_input_runs(request))
    if isinstance(request.code, Snapshot):
        sharing.warn_of_output_folders(request.plan.steps, request.code.files)
    earlier = request.record
    intent: Record | None = None

    def record_intent(labelled: Record) -> None:
        nonlocal intent
        index.put(unresolved := replace(labelled, submit_resolved=False))
        intent = unresolved

    def roll_back() -> None:
        if intent:
            index.put(earlier) if earlier.submissions else index.remove(earlier.id)

    with index.lock(earlier.id) as locked:
        if not locked:
            raise HpckitError(f"another command is submitting {earlier.id} just now")
        record = earlier.with_submissions([*earlier.submissions, _submission(request, jobs)])
        backend = backends.connect(request.plan.profile)
        try:
            record = backend.submit(replace(request, record=record, record_intent=record_intent))
        except HpckitError as error:
            if not (intent and error.maybe_sent):
                roll_back()
                raise
            record, was_queued = _after_lost_reply(intent, error)
            if not was_queued:
                index.put(record) if earlier.submissions else roll_back()
                raise UnreachableError(error.problem, "nothing was queued, so it is safe to try again") from None
        record = replace(record, submit_resolved=True, checked=time.time())
        index.put(record)
    return record


def _after_lost_reply(record: Record, error: HpckitError) -> tuple[Record, bool]:
    """Look for the job, and never send it again. Gives the polled record, and whether the job was queued."""
    unsure = UnsureError(error.problem, f"the job may be queued: check with `hpckit status {record.id}` first")
    try:
        for pause in (0, 1, 2, 4):  # The submit command may still be at work.
            time.sleep(pause)
            (record,) = backends.connect(record.profile).poll([record])
            slots, number = record.array_slots(), record.submissions[-1].number
            own = [job for job in record.jobs if job.key in slots and slots[job.key].submission == number]
            if not own:
                return record, False
            if record.submit_resolved and all(job.scheduler_id for job in own):
                feedback.note("The reply was lost, but the job is queued.")
                return record, True
    except HpckitError:
        raise unsure from None
    index.put(record)
    raise unsure


def _submission(request: SubmitRequest, jobs: Sequence[Job]) -> Submission:
    plan, code, past = request.plan, request.code, request.record.submissions
    points: dict[str, list[int]] = {step.name: [] for step in plan.steps}
    for job in jobs:
        points[job.step].append(job.point or 0)
    if isinstance(code, EarlierCode):
        source = next(each for each in code.run.submissions if each.number == code.number)
        digest, commit, uncommitted = source.code, source.git_commit, source.uncommitted
    else:
        digest, commit, uncommitted = (code.id, code.git_commit, code.uncommitted()) if code else ("", "", None)
    return Submission(
        number=past[-1].number + 1 if past else 1,
        created=time.time(),
        batches=[
            batch
            for step in plan.steps
            for batch in batches.split(step, points[step.name], plan.profile, queued=not request.allocation)
        ],
        layers=[schema.dump(layer) for layer in plan.request.layers],
        args=list(plan.request.args),
        code=digest,
        git_commit=commit,
        has_secrets=bool(request.secrets),
        after=[run.id for run in request.after],
        allocation=next(iter(request.allocation.array_slots().values())).tag if request.allocation else "",
        uncommitted=uncommitted and uncommitted[:MOST_UNCOMMITTED],
        overrides=plan.request.flags,
        files=plan.request.files,
        webhook=notices.stored(plan),
    )


def _input_runs(plan: Plan) -> list[Record]:
    ids = {source[4:].partition("/")[0] for source in plan.inputs.values() if source.startswith("run:")}
    return list(filter(None, map(index.get, sorted(ids))))


def _check_input_runs(request: SubmitRequest) -> list[Record]:
    """Gives them as they are now, and warns of those whose files may be unfinished."""
    # Even one that had ended may have been resumed from another machine.
    runs = polling.poll(request.plan.profile, _input_runs(request.plan))
    awaited = {run.id for run in request.after}
    for run in runs if request.plan.inputs.keys() - request.kept_inputs else ():
        jobs = _makers(run, request.plan)
        what = f"inputs: run {run.id}{f'/{run.part_name(jobs[0])}' * (len(jobs) == 1 < len(run.jobs))} ({run.name})"
        is_active = any(job.state.active for job in jobs)
        if is_active and run.id not in awaited:
            feedback.warn(f"{what} is still active, so its files are taken as they are now; --after {run.id} waits")
        elif not is_active and any(job.state is not State.COMPLETED for job in jobs):
            feedback.warn(f"{what} didn't complete, so its files may be unfinished")
    return runs


def _makers(run: Record, plan: Plan) -> Sequence[Job]:
    """The jobs of that run whose files may be inputs of this one."""
    start = f"run:{run.id}/"
    points = [inputs.point_of(each.removeprefix(start), run) for each in plan.inputs.values() if each.startswith(start)]
    keys = {point[0] for point in points if point}
    return [job for job in run.jobs if job.key in keys] if all(points) else run.jobs


def still_active(runs: Sequence[Record], plan: Plan) -> list[Record]:
    """Those of the runs that a new job has yet to wait for. One that went wrong is an error."""
    runs = polling.poll(plan.profile, [preparing.on_the_same_cluster(run, plan) for run in runs])
    for run in runs:
        if wrong := next((job for job in run.jobs if not job.state.active and job.state is not State.COMPLETED), None):
            raise HpckitError(f"run {run.id} is {wrong.state}, so nothing after it would ever start", "resume it first")
    return [run for run in runs if run.active]
