"""Makes a run from a plan, and submits it exactly once."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hpckit import backends, feedback
from hpckit.backends import batches
from hpckit.backends.base import Order, Origin, UnsureError
from hpckit.config import clusters, schema
from hpckit.config.document import Where
from hpckit.config.job import OVERRIDES
from hpckit.config.units import format_indices
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.plan.steps import Plan, Step
from hpckit.records import Job, Record, StepRecord, Submission, new_id
from hpckit.runs import index, polling
from hpckit.states import State
from hpckit.transfer.snapshot import Snapshot


def start(
    plan: Plan,
    *,
    after: Sequence[Record] = (),
    origin: Origin | None = None,
    labels: Mapping[str, str] | None = None,
    yes: bool = False,
) -> Record:
    """Submit a new run. With `origin`, its code is that submission's and not this machine's."""
    plan, secrets = prepare(plan, plan.steps)
    code = origin or snapshot(plan)
    awaited = still_active(after, plan)
    record = Record(new_id(), plan.name, time.time(), list(map(describe, plan.steps)), labels=dict(labels or {}))
    record.frozen_profile = clusters.freeze(plan.profile)
    # Frozen code, needed runs and their files are all on the machine that ran them.
    inputs = [source[4:].partition("/")[0] for source in plan.inputs.values() if source.startswith("run:")]
    related = [*awaited, *([origin.run] if origin else []), *map(index.find, inputs)]
    record.node = backends.connect(plan.profile).choose_node(plan, related)
    send(Order(record, plan, code, secrets, awaited, yes=yes), record.fresh_jobs())
    return record


def prepare(plan: Plan, steps: Sequence[Step]) -> tuple[Plan, dict[str, str]]:
    """The checks that need no connection. Then connect in the background, while the code is read."""
    names = dict.fromkeys(name for step in steps for name in step.environment.secrets)
    if missing := [name for name in names if not os.environ.get(name)]:
        problem = f"{plan.request.source}: environment.secrets: {', '.join(missing)} is not set on this machine"
        raise InputError(problem, f"run `export {missing[0]}=...` first")
    for step in steps if plan.profile.template else ():
        backends.render(plan, step)
    plan = _with_pinned_inputs(plan)
    backends.connect(plan.profile).warm_up()
    return plan, {name: os.environ[name] for name in names}


def snapshot(plan: Plan) -> Snapshot | None:
    code = plan.code
    if not isinstance(code.root, str):
        return None
    if not Path(code.root).is_dir():
        raise InputError(f"{plan.request.source}: code: there is no folder {code.root}", "or write `code: false`")
    # An input goes by its own way, once for all runs.
    sources = [Path(source[6:]) for source in plan.inputs.values() if source.startswith("local:")]
    inside = [f"/{path.relative_to(code.root).as_posix()}" for path in sources if Path(code.root) in path.parents]
    return Snapshot.take(
        Path(code.root),
        include=code.include,
        exclude=[*code.exclude, *(_literal(path) for path in inside)],
        max_bytes=code.max_size.bytes,
        destination=plan.profile.address,
    )


def describe(step: Step) -> StepRecord:
    grid = {name: list(axis) for name, axis in step.sweep.grid.items()} if step.sweep else None
    chosen = list(step.sweep.chosen) if step.sweep else []
    return StepRecord(step.name, list(step.needs), list(step.outputs), format_indices(step.array), grid, chosen)


def send(order: Order, jobs: Sequence[Job]) -> None:
    """Submit these jobs of the order's run, as its next submission."""
    record = order.record
    earlier = replace(record)
    with index.submitting(record.id) as locked:
        if not locked:
            raise HpckitError(f"another command is submitting {record.id} just now")
        fresh = {job.key: Job(step=job.step, point=job.point, params=job.params, attempt=job.attempt) for job in jobs}
        record.submissions = [*record.submissions, _submission(order, jobs)]
        record.jobs = [fresh.get(job.key, job) for job in record.jobs or jobs]
        recorded = False

        def record_intent() -> None:
            nonlocal recorded
            record.settled = False
            index.put(record)
            recorded = True

        def roll_back() -> None:
            vars(record).update(vars(earlier))
            if recorded:
                index.put(record) if record.submissions else index.remove(record.id)

        try:
            backends.connect(order.plan.profile).submit(replace(order, record_intent=record_intent))
        except (UnreachableError, UnsureError) as error:
            if not recorded or not (isinstance(error, UnsureError) or error.maybe_sent):
                roll_back()
                raise
            if not _was_queued(record, error):
                roll_back() if len(record.submissions) == 1 else index.put(record)
                raise UnreachableError(error.problem, "nothing was queued, so it is safe to try again") from None
        except HpckitError:
            roll_back()
            raise
        record.settled, record.checked = True, time.time()
        index.put(record)


def _was_queued(record: Record, error: HpckitError) -> bool:
    """The reply was lost. Look for the job, and never send it again."""
    unsure = UnsureError(error.problem, f"the job may be queued: check with `hpckit status {record.id}` first")
    try:
        backend = backends.connect(record.profile)
        for pause in (0, 1, 2, 4):  # The submit command may still be at work.
            time.sleep(pause)
            backend.poll([record])
            places, number = record.places(), record.submissions[-1].number
            own = [job for job in record.jobs if job.key in places and places[job.key].submission == number]
            if not own:
                return False
            if record.settled and all(job.scheduler_id for job in own):
                feedback.note("The reply was lost, but the job is queued.")
                return True
    except HpckitError:
        raise unsure from None
    index.put(record)
    raise unsure


def _submission(order: Order, jobs: Sequence[Job]) -> Submission:
    plan, code, past = order.plan, order.code, order.record.submissions
    points: dict[str, list[int]] = {step.name: [] for step in plan.steps}
    for job in jobs:
        points[job.step].append(job.point or 0)
    if isinstance(code, Origin):
        source = next(each for each in code.run.submissions if each.number == code.number)
        digest, commit = source.code, source.git_commit
    else:
        digest, commit = (code.id, code.git_commit) if code else ("", "")
    return Submission(
        number=past[-1].number + 1 if past else 1,
        created=time.time(),
        batches=[batch for step in plan.steps for batch in batches.split(step, points[step.name], plan.profile)],
        layers=[schema.dump(layer) for layer in plan.request.layers],
        args=list(plan.request.args),
        code=digest,
        git_commit=commit,
        has_secrets=bool(order.secrets),
        after=[run.id for run in order.after],
    )


def _with_pinned_inputs(plan: Plan) -> Plan:
    """`run:vae/best.h5` means the run that has that name now, also when this one is run again."""
    pinned = {}
    for name, source in plan.inputs.items():
        if source.startswith("run:"):
            reference, _, path = source.removeprefix("run:").partition("/")
            try:
                pinned[name] = f"run:{_on_the_same_cluster(index.find(reference), plan).id}/{path}"
            except InputError as error:
                raise InputError(f"{plan.request.source}: inputs.{name}: {error.problem}", error.fix) from None
    if not pinned:
        return plan
    layer = schema.load(OVERRIDES, {"inputs": pinned}, Where(plan.request.source))
    return replace(
        plan, inputs=plan.inputs | pinned, request=replace(plan.request, layers=(*plan.request.layers, layer))
    )


def still_active(runs: Sequence[Record], plan: Plan) -> list[Record]:
    """Those of the runs that a new job has yet to wait for. One that went wrong is an error."""
    if runs:
        polling.poll(plan.profile, [_on_the_same_cluster(run, plan) for run in runs])
    for run in runs:
        if wrong := next((job for job in run.jobs if not job.state.active and job.state is not State.COMPLETED), None):
            raise HpckitError(f"run {run.id} is {wrong.state}, so nothing after it would ever start", "resume it first")
    return [run for run in runs if run.active]


def _on_the_same_cluster(run: Record, plan: Plan) -> Record:
    if run.profile.address != plan.profile.address:
        raise InputError(f"run {run.id} is on {run.profile.name}, not on {plan.profile.name}")
    return run


def _literal(pattern: str) -> str:
    return "".join(f"\\{character}" if character in "*?[]\\ " else character for character in pattern)
