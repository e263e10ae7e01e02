"""Ships a submission and queues its batches, all in one remote command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO

from hpckit import feedback, script, shell
from hpckit.backends import batches, bundle, environments, inputs
from hpckit.backends.base import Backend, Order, Origin, RefusedError, UnsureError
from hpckit.backends.conversation import Conversation, said
from hpckit.config.profile import Profile
from hpckit.config.units import parse_indices
from hpckit.errors import HpckitError, InputError
from hpckit.plan.steps import Step
from hpckit.records import Batch
from hpckit.schedulers.base import Scheduler
from hpckit.transports import Reply

# How prepare.sh and submit.sh end.
_BAD_INPUT, _SEND_WHOLE, _NUMBER_TAKEN, _REFUSED, _UNSURE = 2, 3, 4, 5, 75


def submit(order: Order, backend: Backend, scheduler: Scheduler) -> None:
    record, profile = order.record, order.plan.profile
    placed = {} if order.inputs_in_place else inputs.place(order, backend)
    text = "\n".join(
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
        reply = backend.transport(record).run(text, partial(send, whole=False))
        if reply.status == _SEND_WHOLE:
            reply = backend.transport(record).run(text, partial(send, whole=True))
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


def test(step: Step, profile: Profile, scheduler: Scheduler, conversation: Conversation) -> str:
    indices = _indices(batches.split(step, step.points, profile)[0])
    flags = shell.join(scheduler.flags(step, profile, "test/submissions/1/0", indices))
    text = shell.quote(script.header(script.render(step, profile)) + "true\n")
    reply = conversation.ask(f"printf %s {text} | scheduler_test {flags}")
    answer = (reply.stdout.decode(errors="replace") + reply.stderr).strip()
    if reply.status:
        raise RefusedError(profile, answer)
    return answer


def _batch_lines(order: Order, scheduler: Scheduler) -> Iterator[str]:
    parts = order.submission.batches
    awaited = {job.scheduler_id for run in order.after for job in run.jobs if job.state.active and job.scheduler_id}
    for number, batch in enumerate(parts):
        step = order.plan.step(batch.step)
        needs = [f"${{ids[{n}]}}" for n, other in enumerate(parts) if other.step in step.needs]
        outer = "" if needs or not awaited else shell.quote(",".join(sorted(awaited)))
        # A throttle holds across a split array only if its parts run one after another.
        continues = number and step.max_parallel and parts[number - 1].step == batch.step
        after = f"${{ids[{number - 1}]}}" if continues else ""
        tag = order.record.tag(order.submission.number, number)
        flags = scheduler.flags(step, order.plan.profile, tag, _indices(batch))
        yield f'submit_batch {number} "{",".join(needs)}"{outer} "{after}" {shell.join(flags)}'


def _indices(batch: Batch) -> Sequence[int] | None:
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
