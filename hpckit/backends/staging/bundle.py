"""Packs what a submission's folder holds: records, scripts, the supervisor, code and secrets."""

import io
import json
import tarfile
from collections.abc import Iterator, Mapping
from typing import IO

from hpckit import runtime, schedulers, script, shell
from hpckit.backends.base import EarlierCode, SubmitRequest
from hpckit.backends.files import sharing
from hpckit.backends.staging import batch_script, chdir, inputs, login_tasks, shares, webhook
from hpckit.config.units import format_indices
from hpckit.plan.notices import WEBHOOK_SECRET
from hpckit.plan.steps import Step
from hpckit.records import CALLS_LABEL, VISIT_LABEL, Record
from hpckit.runtime import protocol
from hpckit.schedulers.base import Scheduler
from hpckit.script import launchers
from hpckit.states import State

# What `preparation` calls.
PREPARATION = shell.Program(
    "runtime/exports.sh",
    runtime.LOGIN,
    *runtime.RUN_FILES,
    "transfer/code/snapshot.sh",
    "backends/staging/code.sh",
    "backends/staging/freed_code.sh",
    "backends/staging/chdir.sh",
    "backends/staging/inputs.sh",
    "backends/staging/prepare.sh",
)


def write(request: SubmitRequest, stream: IO[bytes], *, whole: bool = False) -> None:
    """The bundle, as a tar stream. With `whole`, it doesn't count on code that the cluster has kept."""
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT, bufsize=1 << 16) as tar:
        if request.code and not isinstance(request.code, EarlierCode):
            request.code.add_to(tar, "code", whole=whole)
        for name, text in _files(request):
            data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
            member = tarfile.TarInfo(name)
            member.size, member.mode = (
                len(data),
                0o700 if name.endswith(".sh") or name.split("/")[1:2] == ["bin"] else 0o600,
            )
            tar.addfile(member, io.BytesIO(data))


def preparation(request: SubmitRequest, sources: Mapping[str, inputs.StagedInput]) -> str:
    """Shell that turns the bundle on its input into a folder that is ready to run. It follows `set_submission`."""
    record, submission, code = request.record, request.submission, request.code
    earlier = f'"$workdir"/runs/{code.run.id}/submissions/{code.number}' if isinstance(code, EarlierCode) else ""
    if past := [each for each in record.submissions[:-1] if each.batches]:
        codes = shell.join([submission.code, past[-1].code])
        unpacking = f'reopen; unpack_again {codes} "$run"/submissions/{past[-1].number}'
    else:
        unpacking = f"unpack_first {shell.quote(submission.code)}"
    lines = [
        f"receive {shell.join(sources)}",
        f"take_code {earlier}",
        unpacking,
        *(["is_visit=1"] if VISIT_LABEL in record.labels else []),
        *webhook.commands(request),
        *chdir.commands(request.plan.chdir),
        *inputs.commands(request, sources),
        f"make_ready {' '.join(step.name for step in record.steps)}",
    ]
    return "\n".join(lines) + "\n"


def _files(request: SubmitRequest) -> Iterator[tuple[str, str | bytes]]:
    plan, submission = request.plan, request.submission
    dialect = schedulers.dialect(plan.profile.scheduler)
    steps = {batch.step: plan.step(batch.step) for batch in submission.batches}
    scripts = {name: script.render(step, plan.profile) for name, step in steps.items()}
    yield from ((f"{name}.sh", text) for name, text in scripts.items())
    yield from login_tasks.files(request)
    yield "supervise.sh", runtime.SUPERVISOR.text(dialect.shell_file)
    if any(map(launchers.is_relayed, steps.values())):
        yield "relay.sh", runtime.RELAY.text()
    for name, program in dialect.files.items() if isinstance(dialect, Scheduler) else ():
        yield name, program.text()
    slots = [list(batch.slots()) for batch in submission.batches]
    for number, batch in enumerate(submission.batches):
        # The scheduler gets only the directives, and a line that starts the supervisor. So nothing that
        # a user wrote can be taken for a directive.
        yield f"{number}/script", script.header(scripts[batch.step])
        yield f"{number}/settings", _settings(request, steps[batch.step], scripts[batch.step], sum(map(len, slots)))
        yield from ((f"{number}/{name}", text) for name, text in batch_script.files(steps[batch.step], dialect))
        if steps[batch.step].shares_job and dialect.entry.step_command:
            yield f"{number}/bin/{dialect.entry.step_command}", runtime.NO_STEPS.text()
        yield f"{number}/slots", "".join(f"{index} {' '.join(map(str, points))}\n" for index, points in slots[number])
    yield from webhook.files(request)
    if request.calls:
        yield "calls", request.calls
    if request.secrets:
        exported = ((name, value) for name, value in request.secrets.items() if name != WEBHOOK_SECRET)
        exports = "".join(f"export {name}={shell.quote(value)}\n" for name, value in exported)
        yield "secrets", webhook.secrets_line(request) + exports
    yield "run.json", json.dumps(request.record.to_json()) + "\n"
    yield "submission.json", json.dumps(submission.to_json()) + "\n"  # Last: prepare.sh looks for it.


def _settings(request: SubmitRequest, step: Step, script_text: str, job_count: int) -> str:
    profile, time = request.plan.profile, step.resources.time
    dialect = schedulers.dialect(profile.scheduler)
    point = None if step.is_array else request.record.point_number(step.name, None)
    values: dict[str, str | int | list[str]] = {
        "step": step.name,
        "point_number": "" if point is None else str(point),
        "own_folder": bool(step.sweep),
        "limit": time.seconds if time and (dialect.enforces_time or not step.point_time) else 0,
        "enforce_limit": bool(time) and not dialect.enforces_time and not step.point_time,
        "notice": step.notice_seconds,
        "stop_signal": step.stop_signal or "",
        "relayed": "1" if launchers.is_relayed(step) else "",
        "retries": 0 if request.lends_terminal else step.retries,
        "retry_pause": step.retry_pause.seconds,
        "max_requeues": step.max_requeues,
        "binds": bool(step.environment.container) and not dialect.runs_containers,
        "job_count": job_count,
        "makes_call": CALLS_LABEL in request.record.labels,
        "reports_setup": "HPCKIT_SETUP_FILE" in script_text,  # A site's own template may not.
        # Open MPI gives each rank a terminal, where Python writes whole lines. Unbuffered, their output would mix.
        "on_terminal": launchers.runs_open_mpi(step, profile),
        **{f"{name}_pattern": text for name, text in sharing.Patterns.of_step(step)._asdict().items()},
        "export HPCKIT_GIT_COMMIT": request.submission.git_commit,
        "shell": (step.shell or profile.shell).split(),
        "input_names": list(request.plan.inputs),
        "needs": list(_needs(request, step)),
        **batch_script.settings(step, dialect),
        **shares.settings(step, request),
        **webhook.settings(step, request),
    }
    return protocol.settings(values)


def _needs(request: SubmitRequest, step: Step) -> Iterator[str]:
    for name in step.needs:
        yield f"{_need(request.record, name)} step {name}"
    for run in request.after if not step.needs else ():
        if not run.adopted:  # That leaves no verdicts.
            yield from (f"{_need(run, other.name)} run {run.id}" for other in run.steps)


def _need(record: Record, step: str) -> str:
    """A step's folder, the points that have yet to complete, and the oldest submission that counts.

    A point that has completed isn't looked at again, since a purge may have taken its verdict.
    """
    slots = record.array_slots()
    awaited = [job.key for job in record.jobs if job.step == step and job.state is not State.COMPLETED]
    since = min((slots[key].submission for key in awaited if key in slots), default=1)
    return f"{record.id}/steps/{step} {format_indices(sorted(point for _, point in awaited)) or '-'} {since}"
