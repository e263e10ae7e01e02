"""Ships a submission and queues its batches, all in one remote command."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO

from hpckit import feedback, script, shell
from hpckit.backends import adopted
from hpckit.backends.base import Backend, EarlierCode, JobRejectedError, SubmitRequest, UnsureError
from hpckit.backends.host import login_variables
from hpckit.backends.staging import batches, bundle, chdir, inputs, login_tasks, progress
from hpckit.config.units import parse_indices
from hpckit.errors import HpckitError, InputError
from hpckit.plan import allocations
from hpckit.plan.steps import Plan, Step
from hpckit.records import Batch, Record
from hpckit.runtime import protocol
from hpckit.schedulers.base import Scheduler
from hpckit.transports import Reply
from hpckit.transports.shell_session import ShellSession, error_text

_SUBMIT = shell.Program(
    bundle.PREPARATION,
    shell.SchedulerFile("login.sh"),
    "backends/staging/prepared_files.sh",
    "backends/staging/login_tasks.sh",
    "runtime/streams.sh",
    "backends/host/batch_script.sh",
    "backends/host/submit.sh",
)
_INTO_ALLOCATION = shell.Program(_SUBMIT, "backends/host/inside.sh")
_DRY_RUN = shell.Program("backends/host/dry_run.sh")


def submit(request: SubmitRequest, backend: Backend, scheduler: Scheduler) -> Record:
    record, staged = inputs.stage(request, backend)
    request, profile = replace(request, record=record), request.plan.profile
    tasks = login_tasks.commands(request)
    held = request.allocation
    tells_variables = not held and login_variables.matter(request.plan.steps, scheduler)
    lines = [
        (_INTO_ALLOCATION if held else _SUBMIT).text(scheduler.shell_file),
        *([login_variables.REQUEST, "" if tasks else "echo @task none"] if tells_variables else []),
        f"set_submission {shell.path(profile.workdir)} {record.id} {request.submission.number}",
        bundle.preparation(request, staged),
        *(
            [shell.join(["set_allocation", request.submission.allocation, held.jobs[0].scheduler_id or ""])]
            if held
            else []
        ),
        *tasks,
        *login_tasks.checks(request),
        *_adopted_checks(request, scheduler),
        *_script_lines(request, scheduler),
        *(['mkdir "$home/inbox" || no_room'] if record.is_allocation else []),
        "claim",
        *(_ticket_lines(request) if held else _batch_lines(request, scheduler)),
        "finish",
    ]

    def send(stream: IO[bytes], whole: bool) -> None:
        request.record_intent(record)  # Only now, so that this write and the cluster's login shell overlap.
        bundle.write(request, stream, whole=whole)

    def run(*, whole: bool) -> Reply:
        transport, text, stdin = backend.transport(record), "\n".join(lines), partial(send, whole=whole)
        if not (tasks or tells_variables):
            return transport.run(text, stdin)
        warn = partial(
            login_variables.warn, steps=() if whole else request.plan.steps, plan=request.plan, scheduler=scheduler
        )
        return progress.run(transport, text, stdin, request.secrets.values(), warn)

    reply = run(whole=False)
    if reply.status == protocol.SEND_WHOLE_CODE:
        reply = run(whole=True)
    if reply.status in (0, protocol.REJECTED) and request.code and not isinstance(request.code, EarlierCode):
        request.code.delivered()
    if reply.status:
        raise _error(request, reply)
    folder, *ids = re.findall(r"@(?:run|job) ([^\0]*)\0", reply.stdout.decode(errors="replace"))
    slots, number = record.array_slots(), request.submission.number
    jobs = [
        replace(job, scheduler_id=ids[slots[job.key].batch]) if slots[job.key].submission == number else job
        for job in record.jobs
    ]
    if reply.stderr.strip():
        feedback.note(reply.stderr.strip())
    return replace(record, dir=folder, jobs=jobs)


def test(step: Step, plan: Plan, scheduler: Scheduler, session: ShellSession) -> str:
    profile = plan.profile
    indices = _indices(batches.split(step, step.points, profile)[0])
    flags = shell.join(scheduler.flags(step, profile, protocol.tag("test", 1, 0), indices))
    if step.chdir:
        chdir.check(step.chdir, profile, session)
    if login_variables.matter([step], scheduler):
        login_variables.warn(
            session.ask(login_variables.REQUEST).stdout.decode(errors="replace"), [step], plan, scheduler
        )
    text = shell.quote(script.header(script.render(step, profile)) + "true\n")
    reply = session.ask(f'{_DRY_RUN.text()}printf %s {text} | from_workdir "$workdir" scheduler_test {flags}')
    answer = (reply.stdout.decode(errors="replace") + reply.stderr).strip()
    if reply.status:
        raise JobRejectedError(profile, answer)
    if step.environment.prepare:
        feedback.note(f"A dry run leaves out the prepare lines of {step.title}.")
    return answer


def _adopted_checks(request: SubmitRequest, scheduler: Scheduler) -> Iterator[str]:
    """Shipping may have taken so long that the scheduler has forgotten a job that this one should wait for."""
    if ids := {job.scheduler_id or "" for run in request.after if run.adopted for job in run.jobs}:
        yield f"{adopted.FUNCTIONS.text(scheduler.shell_file)}require_listed {shell.join(sorted(ids))}"


def _script_lines(request: SubmitRequest, scheduler: Scheduler) -> Iterator[str]:
    for number, batch in enumerate(request.submission.batches):
        if scheduler.streams(request.plan.step(batch.step)):
            yield f"prepare_script {number} || exit"


def _batch_lines(request: SubmitRequest, scheduler: Scheduler) -> Iterator[str]:
    all_batches = request.submission.batches
    awaited = {job.scheduler_id for run in request.after for job in run.jobs if job.state.active and job.scheduler_id}
    for number, batch in enumerate(all_batches):
        step = request.plan.step(batch.step)
        needs = [f"${{ids[{n}]}}" for n, other in enumerate(all_batches) if other.step in step.needs]
        outer = "" if needs or not awaited else shell.quote(",".join(sorted(awaited)))
        # A throttle holds across a split array only if its parts run one after another.
        continues = number and step.max_parallel and all_batches[number - 1].step == batch.step
        ended = [n for n, other in enumerate(all_batches) if other.step in step.needs_end]
        after = ",".join(f"${{ids[{n}]}}" for n in ([*ended, number - 1] if continues else ended))
        tag = protocol.tag(request.record.id, request.submission.number, number)
        flags = scheduler.flags(step, request.plan.profile, tag, _indices(batch))
        yield f'submit_batch {number} "{",".join(needs)}"{outer} "{after}" {shell.join(flags)}'


def _ticket_lines(request: SubmitRequest) -> Iterator[str]:
    """As `_batch_lines`, for inside.sh. There a batch waits for others by their short tags."""
    plan, submission = request.plan, request.submission
    assert plan.request.allocation and plan.request.allocation.resources
    tags = [protocol.tag(request.record.id, submission.number, number) for number in range(len(submission.batches))]
    outer = {slot.tag for run in request.after for slot in run.array_slots().values()}
    # An earlier submission's supervisors may still be clearing their points' folders.
    earlier = request.record.submissions[:-1]
    outer |= {protocol.tag(request.record.id, each.number, n) for each in earlier for n in range(len(each.batches))}
    for number, batch in enumerate(submission.batches):
        step = plan.step(batch.step)
        needed = {*step.needs, *step.needs_end, *([step.name] if step.max_parallel else [])}
        awaited = [*sorted(outer), *(tags[n] for n in range(number) if submission.batches[n].step in needed)]
        share = allocations.share(step, plan.request.allocation.resources, plan.profile)
        lines = ([*share, step.max_parallel or 0], map(protocol.short_tag, awaited), _indices(batch) or [0])
        yield shell.join(["submit_batch", str(number), "", "", *(" ".join(map(str, line)) for line in lines)])


def _indices(batch: Batch) -> Sequence[int] | None:
    return parse_indices(batch.indices) if batch.indices else None


def _error(request: SubmitRequest, reply: Reply) -> HpckitError:
    profile, run = request.plan.profile, request.record.id
    if reply.status == protocol.ALLOCATION_OVER or (reply.status == protocol.REJECTED and request.allocation):
        fix = "nothing was submitted; `hpckit alloc` holds a new one, or leave out --in, to queue the job"
        return HpckitError(error_text(reply), fix)
    if reply.status == protocol.REJECTED:
        return JobRejectedError(profile, error_text(reply))
    if reply.status == protocol.BAD_INPUT:
        return InputError(f"{request.plan.request.source}: {error_text(reply)}", "nothing was queued")
    if reply.status == protocol.NUMBER_TAKEN:
        return HpckitError(f"another command has just resumed {run}", f"see `hpckit status {run}`")
    if reply.status == protocol.UNSURE or reply.status > 128:
        return UnsureError(f"{profile.name} didn't confirm the job: {error_text(reply)}")
    return HpckitError(f"{profile.name}: {error_text(reply)}", "nothing was queued")
