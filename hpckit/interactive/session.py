"""Stays with one job: waits for it to start, attaches to it, and sees it end."""

import time
from contextlib import suppress

from hpckit import backends, feedback, shell
from hpckit.backends.adopted.facts import AdoptedFacts
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.formatting import roughly
from hpckit.interactive.tunnel import LOOPBACK
from hpckit.plan.steps import Step
from hpckit.records import INTERACTIVE_LABEL, Job, Record
from hpckit.runs import stored_job, waiting
from hpckit.runs.run import Run, selection_of
from hpckit.runtime import protocol
from hpckit.states import State
from hpckit.transports import Stream, Transport

SERVICE = shell.Program("runtime/calls.sh", "interactive/service.sh")
_PAUSE_SECONDS = 2
_WARNING_SECONDS = (60, 10 * 60)  # Before the time limit.


class JobSession:
    def __init__(self, run: Run) -> None:
        self.run = run
        if not (attach := backends.connect(self.record.profile).attach):
            raise HpckitError(f"hpckit has no way into a running job on {self.record.profile.name}")
        self._attach = attach
        self._job = self._choose()
        self.port: int | None = None  # Of this attempt's service. On another node it could be a stranger's.
        self._transport: Transport | None = None
        self._polls = waiting.watch(selection_of(run), only=self._job.key)

    @property
    def record(self) -> Record:
        return selection_of(self.run).record

    @property
    def job(self) -> Job:
        return next(job for job in self.record.jobs if job.key == self._job.key)

    @property
    def transport(self) -> Transport:
        if not self._transport:
            raise UnreachableError(f"run {self.run.id} is not running just now")
        return self._transport

    @property
    def step(self) -> Step | None:
        """`None` for a job that hpckit didn't submit."""
        return None if self.record.adopted else stored_job.plan(self.record).step(self._job.step)

    def wait_until_running(self) -> None:
        """Wait until the job runs, saying why it doesn't yet, and attach to it."""
        self.close()
        for _ in self._polls:
            if self.job.state is State.RUNNING and self.job.started:
                try:
                    self.attach()
                except HpckitError:
                    self.check()  # A job that has failed at once takes its VM along, and its log says more.
                    raise
                return
        if until := self.kept_until():
            clock = time.strftime("%a %H:%M", time.localtime(until))
            feedback.note(f"{self.run.id} {waiting.summarize([self.job])}; its VM stays until {clock}")
            self.attach()
            return
        machines = backends.connect(self.record.profile).machines
        if not (machines and machines.holds_files(self.record, self.job)):
            raise self._ended()
        feedback.note(f"{self.run.id} {waiting.summarize([self.job])}; its VM stays for files that it couldn't upload")
        self.attach()

    def attach(self) -> None:
        self._job = self.job
        self._transport = self._attach(self.record, self.job)

    def service(self, then: str = "") -> str:
        """Wait until the job has announced its service. Gives that line, and what the script `then` prints."""
        script = f"{SERVICE.text()}await_service || exit\n{then}"
        waits = 0
        failures: list[HpckitError] = []
        while len(failures) < 3:
            try:
                reply = self.transport.run(script)
            except UnreachableError as error:
                failures.append(error)
            except HpckitError:
                self.check()
                raise
            else:
                if not reply.status:
                    return reply.stdout.decode(errors="replace").partition("@service ")[2]
                if reply.status != protocol.UNSURE:
                    failures.append(HpckitError(f"can't get into run {self.run.id}: {reply.stderr.strip()}"))
                elif (waits := waits + 1) == 2:
                    feedback.note(f"The job is still setting up; `hpckit logs -f {self.run.id}` shows how far it is.")
            self.check()
        raise failures[-1]

    def connect(self, port: int | None = None) -> Stream:
        """To a port of the job, or else to that of its service."""
        if not (port := port or self.port):
            raise UnreachableError(f"run {self.run.id} serves nothing yet")
        return self.transport.open_port(LOOPBACK, port)

    def wait_until_ended(self) -> bool:
        """Wait for the end of this attempt, warning before the time limit. True if another one follows."""
        end, warnings = self.deadline(), list(_WARNING_SECONDS)
        for _ in self._polls:
            if self.job.state is State.PENDING or self.job.attempt != self._job.attempt:
                return True
            if end and self.job.state.active and warnings and (left := end - time.time()) <= warnings[-1]:
                feedback.warn(f"run {self.run.id} reaches its time limit in {roughly(left)}; save your work")
                warnings = [seconds for seconds in warnings if seconds < left]
            time.sleep(_PAUSE_SECONDS if self.job.state.active else 0)
        with suppress(UnreachableError):
            while self.kept_until():
                time.sleep(_PAUSE_SECONDS)
        return False

    def kept_until(self) -> float | None:
        """About when the VM goes, if `keep_alive` still holds it for a job that has ended."""
        machines = backends.connect(self.record.profile).machines
        if machines and self.job.ended and (step := self.step) and step.keep_alive:
            return self.job.ended + step.keep_alive.seconds if machines.is_up(self.record, self.job) else None
        return None

    def deadline(self) -> float | None:
        if step := self.step:
            seconds = step.resources.time.seconds if step.resources.time else None
        else:
            seconds = AdoptedFacts.of(self.record).limit_seconds
        return self.job.started + seconds if seconds and self.job.started else None

    def close(self) -> None:
        transport, self._transport, self.port = self._transport, None, None
        if transport:
            transport.close()

    def _choose(self) -> Job:
        jobs = self.run.jobs if len(self.run.jobs) == 1 else self.run.refresh().jobs
        likely = [job for job in jobs if job.state is State.RUNNING] or [job for job in jobs if job.state.active]
        if len(likely) > 1 and (likely[0].state is State.RUNNING or likely[0].point is not None):
            fix = f"name one, as in {self.run.id}/{self.record.part_name(likely[0])}"
            raise InputError(f"run {self.run.id} has {len(likely)} {likely[0].state} jobs", fix)
        return (likely or jobs)[0]

    def check(self) -> None:
        """Raise if the job has ended, and wait for it if it was requeued."""
        time.sleep(1)  # A job that has just died gets time to leave its verdict.
        self.run.refresh()
        if not self.job.state.active:
            raise self._ended()
        if self.job.state is State.PENDING or self.job.attempt != self._job.attempt:
            self.wait_until_running()

    def _ended(self) -> HpckitError:
        problem = f"run {self.run.id} is over: {waiting.summarize([self.job])}"
        with suppress(HpckitError):
            if self.job.state is State.FAILED and self.job.attempt:
                lines = waiting.read_tail(self.record, self.job, 2000).splitlines()[-8:]
                problem += "".join(f"\n  | {line}" for line in lines)
        fix = f"see `hpckit why {self.run.id}`"
        if backends.connect(self.record.profile).machines and INTERACTIVE_LABEL not in self.record.labels:
            fix = f"its VM is gone, and `keep_alive: 30m` would hold one; {fix}"
        return HpckitError(problem, fix)
