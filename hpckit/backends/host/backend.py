"""A scheduler behind a transport: Slurm, LSF or `direct`, over SSH or on this machine."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from hpckit import feedback, schedulers, shell, threads, transports
from hpckit.backends.base import Backend, FileTail, LogRead, ShellAccess, SubmitRequest, require_own
from hpckit.backends.host.host import Host
from hpckit.backends.status import file_tails, log_reads, report
from hpckit.config.profile import Profile
from hpckit.gpus import Gpus
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record
from hpckit.runtime import protocol
from hpckit.schedulers.accounting import Accounting
from hpckit.schedulers.base import Scheduler
from hpckit.states import State
from hpckit.transports import Transport
from hpckit.transports.login_setup import after_setup

if TYPE_CHECKING:
    from hpckit.backends.adopted.tracking import AdoptedJobs


class HostBackend(Backend):
    paces_itself = True

    def __init__(self, profile: Profile, transport: Transport | None = None) -> None:
        super().__init__(profile)
        scheduler = schedulers.dialect(profile.scheduler)
        assert isinstance(scheduler, Scheduler)
        self.scheduler = scheduler
        self.shell = ShellAccess(self._connect)
        self.attach = self._attach if scheduler.attach else None
        self.gpus = self._free_gpus if "gpus" in scheduler.entry.parts else None
        self._login_host = Host(profile, scheduler, transport or transports.connect(profile.route), self.annotations)
        self._bulk: Transport | None = None
        if profile.ssh.copy_host and not profile.nodes:
            copy_host = transports.connect(profile.route, bulk=True)
            self._bulk = after_setup(copy_host, profile.login_setup, profile.name, optional=True)
        self._lost_logs: set[str] = set()

    @cached_property
    def accounting(self) -> Accounting | None:  # type: ignore[override]
        entry = self.scheduler.entry
        if "accounting" not in entry.parts or self.profile.nodes:
            return None
        found: Accounting = entry.load("accounting").ACCOUNTING(self.profile.name, self._login_host.query)
        return found

    @cached_property
    def adopted(self) -> "AdoptedJobs | None":  # type: ignore[override]
        from hpckit.backends.adopted.tracking import AdoptedJobs

        if "adoption" not in self.scheduler.entry.parts or self.profile.nodes:
            return None
        return AdoptedJobs(self.profile, self.scheduler, self._login_host)

    def warm_up(self) -> None:
        self._login_host.transport.warm_up()

    def test(self, plan: Plan) -> str:
        from hpckit.backends.host import submit

        answers = (submit.test(step, plan, self.scheduler, self._login_host.session) for step in plan.steps)
        return "\n".join(filter(None, answers))

    def submit(self, request: SubmitRequest) -> Record:
        from hpckit.backends.host import submit  # It brings Jinja, which tracking has no need of.

        def record_intent(record: Record) -> None:
            threads.start(self._host(record).session.open)  # By now the connection stands.
            request.record_intent(record)

        asked = replace(request, record_intent=record_intent) if request.is_followed else request
        return submit.submit(asked, self, self.scheduler)

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        own, adopted = ([record for record in records if record.adopted is wanted] for wanted in (False, True))
        polled = self._login_host.poll(own, known, waiting) if own or not adopted or known is not None else []
        return polled + (self.adopted.poll(adopted, waiting=waiting) if adopted and self.adopted else [])

    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        if record.adopted and self.adopted:
            return self.adopted.output.read(record, job, start, size)
        return self.read_logs(record, [LogRead(job, start, size)])[0]

    def read_logs(self, record: Record, reads: Sequence[LogRead]) -> list[tuple[int, bytes]]:
        host = self._host(record)
        pieces = log_reads.read(record.id, reads, host.ask, host.ask_inline)
        lost = (
            piece.is_missing and r.job.started and not r.job.state.active
            for r, piece in zip(reads, pieces, strict=True)
        )
        if record.id not in self._lost_logs and any(lost):
            self._lost_logs.add(record.id)
            feedback.warn(f"a log of run {record.id} is missing: the folder was purged, or the disk was full")
        return [(piece.start, piece.data) for piece in pieces]

    def read_tails(self, record: Record, paths: Sequence[str], size: int) -> dict[str, FileTail]:
        return dict(file_tails.read(record.id, paths, size, self._host(record).ask))

    def read_notes(self, record: Record, job: Job) -> str:
        if record.adopted or not (slot := record.array_slots().get(job.key)):
            return ""
        log = f"runs/{record.id}/steps/{job.step}/{job.key[1]}.log"
        notes = self._host(record).ask(
            f'tail -c 8192 "$workdir"/runs/{slot.tag}/{slot.array_index}.out 2>/dev/null\n'
            f'script_notes <<<"$workdir"/{log} | sed "/^==> /d"'
        )
        return protocol.last_attempt(notes.decode(errors="replace"))

    def read_metrics(self, record: Record) -> dict[str, bytes]:
        require_own(record, "can't tell which metrics are that job's")
        return report.parse_metrics(self._host(record).ask(f"read_metrics {record.id}"))

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        if record.adopted and self.adopted:
            self.adopted.cancel(record, jobs)
            return
        slots, chosen = record.array_slots(), {job.key for job in jobs}
        spared = {slots[job.key] for job in record.jobs if job.state.active and job.key not in chosen}
        spared_tags = {slot.tag for slot in spared}
        marks, targets = set(), set()
        for job in jobs:
            slot = slots[job.key]
            marks.add(f"{slot.submission} {job.step} {job.key[1]}" if spared else f"{slot.submission} *")
            # The queue doesn't list an unknown job, so its id may be another's by now.
            reachable = job.state is not State.UNKNOWN or not self.scheduler.cancels_by_id
            # Where other points or runs share its job, the supervisor sees the mark and ends only this one.
            if job.scheduler_id and reachable and slot not in spared and not slot.allocation:
                index = slot.array_index if slot.tag in spared_tags else None
                targets.add(self.scheduler.cancel_target(job.scheduler_id, slot.tag, index))
        # The mark comes first: it tells the supervisor that the signal is no preemption.
        mark = f"printf '%s\\n' {shell.join(marks)} 2>/dev/null >>\"$workdir\"/runs/{record.id}/cancelled"
        lines = [mark, "marked=$?", f"scheduler_cancel {shell.join(targets)} || exit" if targets else ""]
        if any(slots[job.key] in spared or slots[job.key].allocation for job in jobs):
            problem = "can't write to the run's folder, so what shares its job with others goes on: is the disk full?"
            lines.append(f"((marked == 0)) || refuse 1 {shell.quote(problem)}")
        self._host(record).ask("\n".join(lines))

    def forget_secrets(self, record: Record) -> None:
        self._host(record).ask(f'rm -f "$workdir"/secrets/{record.id}.*')

    def close(self) -> None:
        if self._bulk:
            self._bulk.close()
        self._login_host.close()

    def _host(self, record: Record | None) -> Host:
        """The machine that holds the run's folder."""
        return self._login_host

    def _connect(self, record: Record | None, bulk: bool) -> Transport:
        return self._bulk if bulk and self._bulk else self._host(record).transport

    def _attach(self, record: Record, job: Job) -> Transport:
        from hpckit.backends.attach.transport import JobTransport, NodeTransport

        login = self._host(record).transport
        if self.scheduler.attach != "host":
            return JobTransport(NodeTransport(login, self.scheduler, record, job), record, job)
        # One name may stand for several machines, and another one's loopback is not the job's.
        elsewhere = not record.node and login.run('echo "${HOSTNAME%%.*}"').stdout.decode().strip() != job.node
        return JobTransport(login.hop(job.node) if elsewhere else login, record, job, borrowed=True)

    def _free_gpus(self) -> list[Gpus]:
        return self._login_host.free_gpus()
