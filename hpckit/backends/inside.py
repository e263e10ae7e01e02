"""The ways from a login node into a running job, as one transport."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from hpckit import shell
from hpckit.backends.pipe import NoWayInError, Pipe
from hpckit.errors import HpckitError, UnreachableError
from hpckit.records import Job, Record
from hpckit.schedulers.base import Scheduler
from hpckit.transports import Process, Stream, Transport

T = TypeVar("T")
_RETRY_SECONDS = 60  # What kept the inner sshd from starting may pass, such as a silent scheduler.


def enter(login: Transport, scheduler: Scheduler, record: Record, job: Job) -> Transport:
    if scheduler.way_in:
        return Inside(_Node(login, scheduler, record, job), record, job)
    # One name may stand for several machines, and another one's loopback is not the job's.
    elsewhere = not record.node and login.run('echo "${HOSTNAME%%.*}"').stdout.decode().strip() != job.node
    return Inside(login.hop(job.node) if elsewhere else login, record, job, borrowed=True)


class _Within(Transport):
    def hop(self, host: str) -> Transport:
        raise HpckitError(f"there is no way from inside a job to {host}")

    def close(self) -> None:
        pass


class Inside(_Within):
    """Gives scripts the job's folder and environment. `way` leads to the machine that runs the job."""

    def __init__(self, way: Transport, record: Record, job: Job, *, borrowed: bool = False) -> None:
        """A `borrowed` way is not closed."""
        place = record.places()[job.key]
        self._way, self._borrowed = way, borrowed
        call = shell.join(["adopt_job", f"{place.tag}/{place.slot}", record.dir, str(job.attempt)])
        self._prelude = f"{shell.source('backends/adopt.sh')}{call}\n"

    def start(self, script: str) -> Process:
        return self._way.start(self._prelude + script)

    def terminal(self, script: str, *, x11: bool = False) -> int:
        return self._way.terminal(self._prelude + script, x11=x11)

    def open_port(self, host: str, port: int) -> Stream:
        return self._way.open_port(host, port)

    def close(self) -> None:
        if not self._borrowed:
            self._way.close()


class _Node(_Within):
    """A job's first node: through the scheduler for what it can carry, and over SSH for the rest.

    That SSH goes to the node's own sshd where the site allows it, and else to one inside the job.
    """

    def __init__(self, login: Transport, scheduler: Scheduler, record: Record, job: Job) -> None:
        place = record.places()[job.key]
        self._login, self._profile, self._name = login, record.profile, job.node
        self._native = scheduler.way_in == "terminal"
        self._library = shell.source(
            "backends/commands.sh", *scheduler.login_sources, f"schedulers/{scheduler.name}.enter.sh"
        )
        self._target = [job.scheduler_id or "", str(place.slot) if place.in_array else "", job.node, record.dir]
        self._inner: Transport | None = None
        self._obstacle, self._blocked_until = "", 0.0
        self._lock = threading.Lock()

    def start(self, script: str) -> Process:
        return self._step(script) if self._native else self._over_ssh(lambda ssh: ssh.start(script))

    def terminal(self, script: str, *, x11: bool = False) -> int:
        if self._native and not x11:
            return self._login.terminal(self._entering("streams", script))
        return self._over_ssh(lambda ssh: ssh.terminal(script, x11=x11))

    def open_port(self, host: str, port: int) -> Stream:
        try:
            return self._over_ssh(lambda ssh: ssh.open_port(host, port))
        except NoWayInError:
            if not self._native:
                raise
        # A step for each connection is slow, but needs nothing on the node.
        pipe = Pipe(self._step(f"{shell.source('backends/bridge.sh')}bridge {port} $'\\n@open\\n'"))
        try:
            pipe.await_line("@open")
        except NoWayInError:
            raise ConnectionError(f"can't connect to port {port} on {self._name}") from None
        return pipe

    def close(self) -> None:
        if self._inner:
            self._inner.close()

    def _entering(self, mode: str, script: str) -> str:
        # In a variable, the script stays out of the process list and the scheduler's accounts.
        return f"{self._library}export HPCKIT_ENTER={shell.quote(script)}\nenter_job {mode} {shell.join(self._target)}"

    def _step(self, script: str) -> Process:
        return self._login.start(self._entering("pipe", script))

    def _over_ssh(self, use: Callable[[Transport], T]) -> T:
        allowed = self._profile.ssh_to_nodes
        if allowed:
            return use(self._login.hop(self._name))
        if time.monotonic() >= self._blocked_until:
            try:
                return use(self._inner_ssh())
            except NoWayInError as error:
                self._obstacle, self._blocked_until = error.problem, time.monotonic() + _RETRY_SECONDS
        problem = f"can't get into the job on {self._name}: {self._obstacle}"
        if allowed is None and not self._native:
            try:
                return use(self._login.hop(self._name))
            except UnreachableError as error:
                problem += f"; and {error.problem}"
        fix = f"if you may ssh to your job's nodes, set `ssh_to_nodes: true` in the profile {self._profile.name}"
        raise NoWayInError(problem, fix)

    def _inner_ssh(self) -> Transport:
        from hpckit.backends.inner_ssh import InnerSsh

        with self._lock:
            self._inner = self._inner or InnerSsh(self._step, self._name)
            return self._inner
