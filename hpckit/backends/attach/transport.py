"""A transport from a login node into a running job."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from hpckit import runtime, schedulers, shell
from hpckit.backends.attach.pipe import AttachError, Pipe
from hpckit.errors import UnreachableError
from hpckit.records import Job, Record
from hpckit.schedulers.base import Scheduler
from hpckit.transports import Process, Stream, Transport

_ATTACH = shell.Program(runtime.LOGIN, shell.SchedulerFile("login.sh"), shell.SchedulerFile("attach.sh"))
_JOB_ENVIRONMENT = shell.Program("runtime/calls.sh", "backends/attach/job_environment.sh")
_JOIN_ADOPTED = shell.Program(_JOB_ENVIRONMENT, shell.SchedulerFile("attach.sh"))
_BRIDGE = shell.Program("runtime/calls.sh", "backends/attach/bridge.sh")
T = TypeVar("T")
_RETRY_SECONDS = 60  # What kept the inner sshd from starting may pass, such as a silent scheduler.


class JobTransport(Transport):
    """Gives scripts the job's folder and environment. `node` leads to the machine that runs the job."""

    def __init__(self, node: Transport, record: Record, job: Job, *, borrowed: bool = False) -> None:
        """A `borrowed` one is not closed."""
        self._node, self._borrowed, self._prelude = node, borrowed, self._joining(record, job)

    def _joining(self, record: Record, job: Job) -> str:
        if record.adopted:
            library = _JOIN_ADOPTED.text(schedulers.dialect(record.profile.scheduler).shell_file)
            calls = [["job_marks", *_id_and_index(record, job), record.dir], ["join_adopted", record.dir]]
        else:
            library = _JOB_ENVIRONMENT.text()
            calls = [["join_run", record.mark(job), record.dir, str(job.attempt)]]
        return library + "".join(f"{shell.join(call)}\n" for call in calls)

    def start(self, script: str) -> Process:
        return self._node.start(self._prelude + script)

    def terminal(self, script: str, *, x11: bool = False) -> int:
        return self._node.terminal(self._prelude + script, x11=x11)

    def open_port(self, host: str, port: int) -> Stream:
        return self._node.open_port(host, port)

    def close(self) -> None:
        if not self._borrowed:
            self._node.close()


class NodeTransport(Transport):
    """A job's first node: through the scheduler for what it can carry, and over SSH for the rest.

    That SSH goes to the node's own sshd where the site allows it, and else to one inside the job.
    """

    def __init__(self, login: Transport, scheduler: Scheduler, record: Record, job: Job) -> None:
        self._login, self._profile, self._name = login, record.profile, job.node
        self._native = scheduler.attach == "terminal"
        self._library = _ATTACH.text(scheduler.shell_file)
        folder = shell.quote(record.dir)
        if record.adopted:  # Its folder is the user's, where hpckit puts nothing.
            self._library += f'set_workdir {shell.path(record.profile.workdir)}\n(umask 077 && mkdir -p "$workdir")\n'
            folder = '"$workdir"'
        self._target = f"{shell.join([*_id_and_index(record, job), job.node])} {folder}"
        self._inner: Transport | None = None
        self._failure, self._blocked_until = "", 0.0
        self._lock = threading.Lock()

    def start(self, script: str) -> Process:
        return self._step(script) if self._native else self._over_ssh(lambda ssh: ssh.start(script))

    def terminal(self, script: str, *, x11: bool = False) -> int:
        if self._native and not x11:
            return self._login.terminal(self._attach_script("streams", script))
        return self._over_ssh(lambda ssh: ssh.terminal(script, x11=x11))

    def open_port(self, host: str, port: int) -> Stream:
        try:
            return self._over_ssh(lambda ssh: ssh.open_port(host, port))
        except AttachError:
            if not self._native:
                raise
        # A step for each connection is slow, but needs nothing on the node.
        pipe = Pipe(self._step(f"{_BRIDGE.text()}bridge {port} $'\\n@open\\n'"))
        try:
            pipe.await_line("@open")
        except AttachError:
            raise ConnectionError(f"can't connect to port {port} on {self._name}") from None
        return pipe

    def close(self) -> None:
        if self._inner:
            self._inner.close()

    def _attach_script(self, mode: str, script: str) -> str:
        # In a variable, the script stays out of the process list and the scheduler's accounts.
        return f"{self._library}export HPCKIT_ENTER={shell.quote(script)}\nenter_job {mode} {self._target}"

    def _step(self, script: str) -> Process:
        return self._login.start(self._attach_script("pipe", script))

    def _over_ssh(self, use: Callable[[Transport], T]) -> T:
        allowed = self._profile.ssh_to_nodes
        if allowed:
            return use(self._login.hop(self._name))
        if time.monotonic() >= self._blocked_until:
            try:
                return use(self._inner_ssh())
            except AttachError as error:
                self._failure, self._blocked_until = error.problem, time.monotonic() + _RETRY_SECONDS
        problem = f"can't get into the job on {self._name}: {self._failure}"
        if allowed is None and not self._native:
            try:
                return use(self._login.hop(self._name))
            except UnreachableError as error:
                problem += f"; and {error.problem}"
        fix = f"if you may ssh to your job's nodes, set `ssh_to_nodes: true` in the profile {self._profile.name}"
        raise AttachError(problem, fix)

    def _inner_ssh(self) -> Transport:
        from hpckit.backends.attach.inner_ssh import InnerSsh

        with self._lock:
            self._inner = self._inner or InnerSsh(lambda script: Pipe(self._step(script)), self._name)
            return self._inner


def _id_and_index(record: Record, job: Job) -> list[str]:
    slot = record.array_slots()[job.key]
    return [job.scheduler_id or "", str(slot.array_index) if slot.in_array and not slot.allocation else ""]
