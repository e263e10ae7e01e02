"""A shell in the folder and environment of a run that has ended."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hpckit import backends, feedback, runtime, schedulers, shell
from hpckit.config import layers, schema
from hpckit.config.request import Request
from hpckit.config.schema import Problems
from hpckit.errors import HpckitError
from hpckit.interactive import job_source, terminal
from hpckit.records import Job, Record
from hpckit.runs import allocations, freeing, stored_job
from hpckit.runs.run import Run, selection_of
from hpckit.schedulers.base import Scheduler
from hpckit.states import State
from hpckit.transports.shell_session import error_text

_COPY_AGAIN = shell.Program(
    runtime.LOGIN,
    "transfer/listing.sh",
    "runtime/files/staging.sh",
    "runtime/files/copies.sh",
    "interactive/revisit.sh",
)
_LONGEST_SECONDS = 4 * 3600  # Of the run's own limit, for a shell.
_OF_PIPELINES = ("steps", "needs", "needs_end")


def is_possible(run: Run) -> bool:
    record = selection_of(run).record
    is_own = not (record.adopted or record.interactive)
    return is_own and isinstance(schedulers.dialect(record.profile.scheduler), Scheduler) and not run.state.active


def open_shell(
    run: Run, overrides: Mapping[str, object], held: Record | None, command: Sequence[str], *, x11: bool
) -> int:
    record, jobs = selection_of(run).record, run.jobs
    job = next((job for job in jobs if job.started and job.state is not State.COMPLETED), jobs[-1])
    is_point = sum(each.step == job.step for each in jobs) == 1 and job.point is not None
    problems = Problems()
    asked = _request(record, job, with_values=is_point, keeps_time=not held).overridden(overrides, problems)
    problems.check()
    values = {"HPCKIT_RUN_ID": record.id, "HPCKIT_RUN_DIR": record.dir}
    folder = f"{record.dir}/points/{job.step}/{job.point}" if is_point and record.step(job.step).sweep else ""
    values |= {"HPCKIT_POINT": str(job.point)} if is_point else {}
    values |= {"HPCKIT_POINT_DIR": folder} if folder else {}
    prelude = f"export {shell.join(f'{name}={value}' for name, value in values.items())}\n"
    freeing.restore_code(record)
    if folder and not record.chdir:
        call = shell.join(["copy_again", record.dir, job.step, str(job.point)])
        if (reply := backends.connect(record.profile).transport(record).run(_COPY_AGAIN.text() + call)).status:
            raise HpckitError(f"{record.profile.name}: {error_text(reply)}")
        prelude += f"cd {shell.quote(folder)} || exit\n"
    whose = f"{record.id}/{record.part_name(job)}" if is_point or len(record.steps) > 1 else record.id
    place = f"allocation {held.id}" if held else "a fresh allocation"
    feedback.note(f"{whose} has ended, so its folder and environment are opened in {place}.")
    return terminal.hold_and_open(allocations.entered(asked, held), held, command, x11=x11, prelude=prelude, of=record)


def _request(record: Record, job: Job, *, with_values: bool, keeps_time: bool) -> Request:
    """The job's step as a job of its own, which starts in the run's folder and ships nothing."""
    stored = stored_job.plan(record).request
    parts = layers.of_step(stored.layers, job.step)
    flat = tuple({key: value for key, value in part.items() if key not in _OF_PIPELINES} for part in parts if part)
    asked = job_source.with_script_environment(
        replace(stored, layers=flat, args=(), allocation=None, points_left={}), 0
    )
    time = schema.find(asked.merged, "resources.time")
    keys: dict[str, object] = {"environment": {"prepare": None}, "params": job.params if with_values else {}}
    keys["notify"] = None  # The visit is no news.
    keys |= {} if keeps_time and time and time.value.seconds <= _LONGEST_SECONDS else {"resources": {"time": None}}
    keys |= {} if record.chdir else {"inputs": None, "chdir": f"{record.dir}/shared".replace("$", "$$")}
    return asked.with_layer(keys)
