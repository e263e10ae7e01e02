"""Ships a submission and queues its batches, all in one remote command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO

from hpckit import feedback, shell
from hpckit.backends import bundle, environments, inputs
from hpckit.backends.base import Backend, Order, Origin, RefusedError, UnsureError
from hpckit.config.units import parse_indices
from hpckit.errors import HpckitError, InputError
from hpckit.records import Batch
from hpckit.schedulers.base import Scheduler
from hpckit.transports import Reply

# How prepare.sh and submit.sh end.
_BAD_INPUT, _SEND_WHOLE, _NUMBER_TAKEN, _REFUSED, _UNSURE = 2, 3, 4, 5, 75


def submit(order: Order, backend: Backend, scheduler: Scheduler) -> None:
    record, profile = order.record, order.plan.profile
    placed = {} if order.inputs_in_place else inputs.place(order, backend)
    script = "\n".join(
        [
            shell.source(*bundle.LIBRARY, *scheduler.login_sources, "backends/submit.sh"),
            bundle.preparation(order, shell.path(profile.workdir), placed),
            environments.preparation(order),
            "claim",
            *_batch_lines(order, scheduler),
            "finish",
        ]
    )

    def send(stream: IO[bytes], whole: bool) -> None:
        order.record_intent()  # Only now, so that this write and the cluster's login shell overlap.
        bundle.write(order, stream, whole=whole)

    with environments.explaining_the_wait(order):
        reply = backend.transport(record).run(script, partial(send, whole=False))
        if reply.status == _SEND_WHOLE:
            reply = backend.transport(record).run(script, partial(send, whole=True))
    if reply.status in (0, _REFUSED) and order.code and not isinstance(order.code, Origin):
        order.code.delivered()
    if reply.status:
        raise _error(order, reply)
    record.dir, *ids = reply.stdout.decode(errors="replace").splitlines()
    places, number = record.places(), order.submission.number
    record.jobs = [
        replace(job, scheduler_id=ids[places[job.key].batch]) if places[job.key].submission == number else job
        for job in record.jobs
    ]
    if reply.stderr.strip():
        feedback.note(reply.stderr.strip())


def said(reply: Reply) -> str:
    """A failed script's own words."""
    text = reply.stderr.strip()
    if text.endswith(": is not set"):  # From `shell.path`.
        return f"${text.split(': ')[-2]} is not set there after a login; check the paths in the profile and job file"
    return text or f"a command ended with status {reply.status}"


def _batch_lines(order: Order, scheduler: Scheduler) -> Iterator[str]:
    batches = order.submission.batches
    awaited = {job.scheduler_id for run in order.after for job in run.jobs if job.state.active and job.scheduler_id}
    for number, batch in enumerate(batches):
        step = order.plan.step(batch.step)
        needs = [f"${{ids[{n}]}}" for n, other in enumerate(batches) if other.step in step.needs]
        outer = "" if needs or not awaited else shell.quote(",".join(sorted(awaited)))
        # A throttle holds across a split array only if its parts run one after another.
        continues = number and step.max_parallel and batches[number - 1].step == batch.step
        after = f"${{ids[{number - 1}]}}" if continues else ""
        tag = order.record.tag(order.submission.number, number)
        flags = scheduler.flags(step, order.plan.profile, tag, indices_of(batch))
        yield f'submit_batch {number} "{",".join(needs)}"{outer} "{after}" {shell.join(flags)}'


def indices_of(batch: Batch) -> Sequence[int] | None:
    return parse_indices(batch.indices) if batch.indices else None


def _error(order: Order, reply: Reply) -> HpckitError:
    profile, run = order.plan.profile, order.record.id
    if reply.status == _REFUSED:
        return RefusedError(profile, said(reply))
    if reply.status == _BAD_INPUT:
        return InputError(f"{order.plan.request.source}: {said(reply)}", "nothing was queued")
    if reply.status == _NUMBER_TAKEN:
        return HpckitError(f"another command has just resumed {run}", f"see `hpckit status {run}`")
    if reply.status == _UNSURE or reply.status > 128:
        return UnsureError(f"{profile.name} didn't confirm the job: {said(reply)}")
    return HpckitError(f"{profile.name}: {said(reply)}", "nothing was queued")
