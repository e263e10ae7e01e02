"""A scheduler behind a transport: Slurm, LSF or `direct`, over SSH or on this machine."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec

from hpckit import feedback, schedulers, shell, transports
from hpckit.backends import evidence, judge
from hpckit.backends.base import Backend, Order
from hpckit.backends.conversation import Conversation, said
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.gpus import Gpus
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record
from hpckit.schedulers.accounting import Accounting
from hpckit.schedulers.base import Scheduler
from hpckit.states import State
from hpckit.transports import Transport


class HostBackend(Backend):
    def __init__(self, profile: Profile, transport: Transport | None = None) -> None:
        super().__init__(profile)
        scheduler = schedulers.dialect(profile)
        assert isinstance(scheduler, Scheduler)
        self.scheduler = scheduler
        self._transport = transport or transports.connect(profile.route)
        self._bulk: Transport | None = None
        self._silence = ""

    def transport(self, record: Record | None = None, *, bulk: bool = False) -> Transport:
        if bulk and self.profile.ssh.copy_host and not self.profile.nodes:
            self._bulk = self._bulk or transports.connect(self.profile.route, bulk=True)
            return self._bulk
        return self._transport

    def enter(self, record: Record, job: Job) -> Transport:
        from hpckit.backends import inside

        return inside.enter(self._transport, self.scheduler, record, job)

    def accounting(self) -> Accounting:
        module = f"hpckit.schedulers.{self.scheduler.name}_accounting"
        kind: type[Accounting] = import_module(module).ACCOUNTING if find_spec(module) else Accounting
        return kind(self.profile.name, self.ask)

    def gpus(self) -> list[Gpus]:
        from hpckit.backends import free_gpus

        return free_gpus.read(self.profile, self.ask)

    def warm_up(self) -> None:
        self._transport.warm_up()

    def ask(self, request: str) -> bytes:
        """Run a short script that may safely run twice. It can use `$workdir` and the scheduler's functions."""
        reply = self._conversation.ask(request)
        if reply.status:
            raise HpckitError(f"{self.profile.name}: {said(reply)}")
        return reply.stdout

    def test(self, plan: Plan) -> str:
        from hpckit.backends import submission

        answers = (submission.test(step, self.profile, self.scheduler, self._conversation) for step in plan.steps)
        return "\n".join(filter(None, answers))

    def submit(self, order: Order) -> None:
        from hpckit.backends import submission  # It brings Jinja, which tracking has no need of.

        submission.submit(order, self, self.scheduler)

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        found = self._report(records, waiting, list_all=known is not None)
        # Rarely, another machine has submitted or resumed something. Only that costs more round trips.
        strangers = [] if known is None else [run for run in found.listed if run not in known and run.isalnum()]
        behind = [record for record in records if _is_behind(record, found)]
        discovered = []
        if strangers or behind:
            stored = {record.id: record for record in self._read_records([*strangers, *(r.id for r in behind)])}
            for record in behind:
                if record.id in stored:
                    record.submissions = stored[record.id].submissions
            discovered = [stored[run] for run in strangers if run in stored]
        self._apply(records, found)
        if discovered:
            found = self._report(discovered, waiting, list_all=False)
            self._apply(discovered, found)
        return [record for record in discovered if found.receipts.get(record.id)]

    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        step, point = job.key
        reply = self.ask(f'read_log "$workdir"/runs/{record.id}/steps/{step}/{point}.log {start} {size}')
        position, _, data = reply.partition(b"\n")
        return int(position), data

    def read_notes(self, record: Record, job: Job) -> str:
        if not (place := record.places().get(job.key)):
            return ""
        notes = self.ask(f'tail -c 8192 "$workdir"/runs/{place.tag}/{place.slot}.out 2>/dev/null || :')
        return re.split(r"hpckit: attempt \d+\n", notes.decode(errors="replace"))[-1]

    def read_metrics(self, record: Record) -> dict[str, bytes]:
        pieces = re.split(rb"(?m)^==> (\S+)/metrics\.json <==\n", self.ask(f"read_metrics {record.id}"))
        return {folder.decode(): text for folder, text in zip(pieces[1::2], pieces[2::2], strict=True)}

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        places, chosen = record.places(), {job.key for job in jobs}
        spared = [places[job.key] for job in record.jobs if job.state.active and job.key not in chosen]
        spared_tags, spared_slots = (
            {place.tag for place in spared},
            {(place.tag, place.slot) for place in spared},
        )
        marks, targets = set(), set()
        for job in jobs:
            place = places[job.key]
            marks.add(f"{place.submission} {job.step} {job.key[1]}" if spared else f"{place.submission} *")
            # The queue doesn't list an unknown job, so its id may be another's by now.
            reachable = job.state is not State.UNKNOWN or not self.scheduler.cancels_by_id
            # Where other points share its job, the supervisor sees the mark and ends only this one.
            if job.scheduler_id and reachable and (place.tag, place.slot) not in spared_slots:
                index = place.slot if place.tag in spared_tags else None
                targets.add(self.scheduler.cancel_target(job.scheduler_id, place.tag, index))
        # The mark comes first: it tells the supervisor that the signal is no preemption.
        mark = f"printf '%s\\n' {shell.join(marks)} 2>/dev/null >>\"$workdir\"/runs/{record.id}/cancelled"
        self.ask(f"{mark}\n{f'scheduler_cancel {shell.join(targets)}' if targets else ':'}")

    def forget_secrets(self, record: Record) -> None:
        self.ask(f'rm -f "$workdir"/secrets/{record.id}.*')

    def close(self) -> None:
        if "_conversation" in self.__dict__:
            self._conversation.close()
        for transport in filter(None, (self._bulk, self._transport)):
            transport.close()

    @cached_property
    def _conversation(self) -> Conversation:
        library = shell.source("backends/commands.sh", *self.scheduler.login_sources, "backends/report.sh")
        pattern = shell.quote("|".join(self.scheduler.notes))
        settings = f"set_workdir {shell.path(self.profile.workdir)}\nnote_pattern={pattern}\n"
        return Conversation(self._transport, library + settings)

    def _report(self, records: Sequence[Record], waiting: bool, *, list_all: bool) -> evidence.Evidence:
        least = self.profile.poll_interval
        max_age = least.seconds if least else self.scheduler.watch_interval if waiting else 0
        lines = [f"settle {record.id} {record.submissions[-1].number}" for record in records if not record.settled]
        lines += ["list_runs"] if list_all else []
        lines.append(f"report {max_age} {' '.join(record.id for record in records)}")
        found, queue = evidence.parse(self.ask("\n".join(lines)).decode(errors="replace"), self.scheduler.notes)
        if records:
            found.queue = self.scheduler.parse_queue(queue)
        if found.queue.silence and not self._silence:
            feedback.warn(
                f"{self.profile.name}'s scheduler doesn't answer, so states may be old: {found.queue.silence}"
            )
        self._silence = found.queue.silence
        return found

    def _apply(self, records: Sequence[Record], found: evidence.Evidence) -> None:
        for record in records:
            receipts = found.receipts.get(record.id, {})
            void = {number for number, receipt in receipts.items() if receipt.end == "void"}
            record.submissions = [s._replace(batches=()) if s.number in void else s for s in record.submissions]
            last = record.submissions[-1]
            # The submit script outlives its connection, so it may be at work or clearing up even now.
            ended = last.number in receipts and bool(receipts[last.number].end)
            record.settled = record.settled or ended or time.time() > last.created + judge.SUBMIT_TIME
            record.dir = f"{found.folder}/{record.id}"
            if record.settled or last.number in receipts:
                record.jobs = judge.judge(record, found, self.scheduler.patience)

    def _read_records(self, runs: Sequence[str]) -> Iterator[Record]:
        files: dict[str, dict[str, str]] = defaultdict(dict)
        for line in self.ask(f"print_records {' '.join(runs)}").decode(errors="replace").splitlines():
            path, _, text = line.partition(":")
            run, _, name = path.partition("/")
            files[run][name] = text
        for run, texts in files.items():
            if "run.json" not in texts:  # Its submission was called off, or is still arriving.
                continue
            try:
                yield Record.parse(run, texts.pop("run.json"), texts.values(), clusters.freeze(self.profile))
            except HpckitError as error:
                feedback.warn(str(error))


def _is_behind(record: Record, found: evidence.Evidence) -> bool:
    ours = {each.number for each in record.submissions}
    theirs = {number for number, receipt in found.receipts.get(record.id, {}).items() if receipt.claimed}
    return bool(theirs - ours)


BACKEND = HostBackend
