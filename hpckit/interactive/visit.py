"""Stays with one job: waits for it to start, keeps a way into it, and sees it end."""

from __future__ import annotations

import time
from contextlib import suppress

from hpckit import backends, feedback, shell
from hpckit.config.units import roughly
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.interactive.tunnel import LOOPBACK
from hpckit.plan.planner import make_plan
from hpckit.plan.steps import Step
from hpckit.records import Job, Record
from hpckit.runs import again, watching
from hpckit.runs.run import Run
from hpckit.states import State
from hpckit.transports import Stream, Transport

_PAUSE_SECONDS = 2
_WARNINGS = (60, 10 * 60)  # Seconds before the time limit.


def stored_step(record: Record, name: str) -> Step:
    return make_plan(again.stored_request(record), lambda step, profile: ()).step(name)


class Visit:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.record: Record = run._record
        self._job = self._choose()
        self.port: int | None = None  # Of this attempt's service. On another node it could be a stranger's.
        self._inside: Transport | None = None
        self._polls = watching.watch(self.record, lambda: [self.job])

    @property
    def job(self) -> Job:
        return next(job for job in self.record.jobs if job.key == self._job.key)

    @property
    def inside(self) -> Transport:
        if not self._inside:
            raise UnreachableError(f"run {self.run.id} is not running just now")
        return self._inside

    @property
    def step(self) -> Step:
        return stored_step(self.record, self._job.step)

    def arrive(self) -> None:
        """Wait until the job runs, saying why it doesn't yet, and find a way in."""
        self.close()
        for _ in self._polls:
            if self.job.state is State.RUNNING and self.job.started:
                self.enter()
                return
        raise self._ended()

    def enter(self) -> None:
        self._job = self.job
        self._inside = backends.connect(self.record.profile).enter(self.record, self.job)

    def service(self, then: str = "") -> str:
        """Wait until the job has announced its service. Gives that line, and what the script `then` prints."""
        script = f"{shell.source('interactive/service.sh')}await_service || exit\n{then}"
        waits = 0
        failures: list[HpckitError] = []
        while len(failures) < 3:
            try:
                reply = self.inside.run(script)
            except UnreachableError as error:
                failures.append(error)
            except HpckitError:
                self.check()
                raise
            else:
                if not reply.status:
                    return reply.stdout.decode(errors="replace").partition("@service ")[2]
                if reply.status != 75:
                    failures.append(HpckitError(f"can't get into run {self.run.id}: {reply.stderr.strip()}"))
                elif (waits := waits + 1) == 2:
                    feedback.note(f"The job is still setting up; `hpckit logs -f {self.run.id}` shows how far it is.")
            self.check()
        raise failures[-1]

    def connect(self, port: int | None = None) -> Stream:
        """To a port of the job, or else to that of its service."""
        if not (port := port or self.port):
            raise UnreachableError(f"run {self.run.id} serves nothing yet")
        return self.inside.open_port(LOOPBACK, port)

    def stay(self) -> bool:
        """Wait for the end of this attempt, warning before the time limit. True if another one follows."""
        end, warnings = self.deadline(), list(_WARNINGS)
        for _ in self._polls:
            if self.job.state is State.PENDING or self.job.attempt != self._job.attempt:
                return True
            if end and self.job.state.active and warnings and (left := end - time.time()) <= warnings[-1]:
                feedback.warn(f"run {self.run.id} reaches its time limit in {roughly(left)}; save your work")
                warnings = [seconds for seconds in warnings if seconds < left]
            time.sleep(_PAUSE_SECONDS if self.job.state.active else 0)
        return False

    def deadline(self) -> float | None:
        limit, started = self.step.resources.time, self.job.started
        return started + limit.seconds if limit and started else None

    def close(self) -> None:
        inside, self._inside, self.port = self._inside, None, None
        if inside:
            inside.close()

    def _choose(self) -> Job:
        jobs = self.run.jobs if len(self.run.jobs) == 1 else self.run.refresh().jobs
        likely = [job for job in jobs if job.state is State.RUNNING] or [job for job in jobs if job.state.active]
        if len(likely) > 1 and (likely[0].state is State.RUNNING or likely[0].point is not None):
            example = f"{self.run.id}/{self.record.part_name(likely[0])}"
            raise InputError(
                f"run {self.run.id} has {len(likely)} {likely[0].state} jobs", f"name one, as in {example}"
            )
        return (likely or jobs)[0]

    def check(self) -> None:
        time.sleep(1)  # A job that has just died gets time to leave its verdict.
        self.run.refresh()
        if not self.job.state.active:
            raise self._ended()
        if self.job.state is State.PENDING or self.job.attempt != self._job.attempt:
            self.arrive()

    def _ended(self) -> HpckitError:
        problem = f"run {self.run.id} is over: {watching.summarize([self.job])}"
        with suppress(HpckitError):
            if self.job.state is State.FAILED and self.job.attempt:
                lines = watching.read_tail(self.record, self.job, 2000).splitlines()[-8:]
                problem += "".join(f"\n  | {line}" for line in lines)
        return HpckitError(problem, f"see `hpckit why {self.run.id}`")
