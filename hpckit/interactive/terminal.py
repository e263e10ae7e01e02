"""A terminal, or one command, inside a job."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress

from hpckit import backends, schedulers, shell
from hpckit.config import schema
from hpckit.config.request import Request
from hpckit.errors import HpckitError
from hpckit.interactive import allocation, job_source, workspace
from hpckit.interactive.allocation import InteractiveRequest, in_environment
from hpckit.interactive.session import SERVICE, JobSession
from hpckit.plan import machines
from hpckit.records import VISIT_LABEL, Record
from hpckit.runs import allocations
from hpckit.runs.run import Run

_HOLD = shell.Program(SERVICE, "interactive/terminal.sh")
_SERVICE_FOLDER = '"$HPCKIT_RUN_DIR/service.$HPCKIT_ATTEMPT"'
_RELEASE_SECONDS = 10


def open_fresh(request: InteractiveRequest, held: Record | None, command: Sequence[str], *, x11: bool) -> int:
    """As `open_in`, in a new job that ends when this shell does. It starts in `held`, or else in the queue."""
    cluster = held.profile if held and not request.cluster else request.cluster
    asked = allocations.entered(job_source.read(request.file, cluster, request.overrides), held)
    has_inputs = any(key.partition(".")[0] == "inputs" for key in request.overrides)
    has_files = request.file or has_inputs or schema.find(asked.merged, "chdir")
    # The job's own folder is empty. But of a VM, only that folder is kept.
    prelude = "" if has_files or backends.connect(asked.profile).machines else "cd || :\n"
    return hold_and_open(asked, held, command, x11=x11, prelude=prelude, yes=request.yes)


def hold_and_open(
    asked: Request,
    held: Record | None,
    command: Sequence[str],
    *,
    x11: bool,
    prelude: str,
    yes: bool = False,
    of: Record | None = None,
) -> int:
    """`of`: the ended run whose folder the job works in."""
    if of and of.node and not held:
        asked = asked.with_layer({"resources": {"nodelist": machines.short_name(of.node)}})
    plan = allocation.plan_service(asked, "shell", _HOLD, "hold")
    run = allocation.submit(plan, yes, held, **({VISIT_LABEL: of.id} if of else {}))
    announcing = f'sh -c "echo \\$PPID" >{_SERVICE_FOLDER}/guest\n'
    announcing += f": >{_SERVICE_FOLDER}/command\n" if command else ""
    try:
        with closing(JobSession(run)) as session:
            status = _open(session, command, x11=x11, prelude=announcing + prelude)
            # A shell's own status is only that of the last thing typed.
            _release(session, status if command else 0)
        return status
    finally:
        run.cancel()


def _release(session: JobSession, status: int) -> None:
    """Has the job end by itself with this status, since a cancel would stay on record as one."""
    with suppress(HpckitError):  # The job may be over.
        session.transport.run(f"echo {status % 256} >{_SERVICE_FOLDER}/left")
        deadline = time.monotonic() + _RELEASE_SECONDS
        while session.run.refresh().state.active and time.monotonic() < deadline:
            time.sleep(0.5)


def open_in(run: Run, command: Sequence[str], *, x11: bool) -> int:
    """Run `command`, or the user's shell. As in `hpckit run`, a single argument is shell text."""
    with closing(JobSession(run)) as session:
        return _open(session, command, x11=x11)


def _open(session: JobSession, command: Sequence[str], *, x11: bool, prelude: str = "") -> int:
    session.wait_until_running()
    if prelude:  # It writes to the service's folder.
        session.service()
    step, profile = session.step, session.record.profile
    argv = tuple(command) if len(command) > 1 else ("bash", "-c", *command) if command else ("bash",)
    text = shell.join(argv) if command else '"${SHELL:-bash}"'
    if step and step.environment.container and not schedulers.dialect(profile.scheduler).runs_containers:
        text = in_environment(step, profile, argv)
    if not command:
        workspace.tell_of_files(session.record)
    return session.transport.terminal(f"{prelude}exec -- {text}", x11=x11)
