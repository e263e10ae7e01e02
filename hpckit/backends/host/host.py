"""Asks one machine that takes jobs about its runs and its GPUs, over one shell session."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from hpckit import feedback, shell
from hpckit.backends import adopted
from hpckit.backends.host import other_jobs
from hpckit.backends.status import allocations, pacing, progress, reconcile, report
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.gpus import Gpus
from hpckit.records import Record
from hpckit.schedulers.base import QueueSnapshot, Scheduler
from hpckit.states import State
from hpckit.transports import Transport
from hpckit.transports.login_setup import after_setup
from hpckit.transports.shell_session import ShellSession, error_text

_LIBRARY = shell.Program(report.LIBRARY, shell.SchedulerFile("login.sh"))
_ADOPTING_LIBRARY = shell.Program(_LIBRARY, adopted.FUNCTIONS)


class Host:
    """A login node, or the one of a profile's nodes that `node` names."""

    def __init__(
        self,
        profile: Profile,
        scheduler: Scheduler,
        transport: Transport,
        annotations: dict[str, str],
        node: str | None = None,
    ) -> None:
        """`annotations` is the backend's, which reports add to."""
        self.profile, self.scheduler, self.node, self._annotations = profile, scheduler, node, annotations
        is_gateway = bool(profile.nodes) and not node  # The lines are meant for the machines that take the jobs.
        self.transport = after_setup(transport, profile.login_setup, profile.name, optional=is_gateway)
        setup = f"set_workdir {shell.path(profile.workdir)}\n"
        library = _ADOPTING_LIBRARY if "adoption" in scheduler.entry.parts else _LIBRARY
        self.session = ShellSession(self.transport, library.text(scheduler.shell_file) + setup)
        least = profile.poll_interval.seconds if profile.poll_interval else 0
        self._pacer = pacing.Pacer(self.ask_inline, scheduler.watch_interval, least)
        self._query_error = ""
        self._unkept: dict[tuple[str, ...], tuple[float, int, str]] = {}  # By the runs that were asked about.

    def ask(self, request: str, *, public_until: bytes = b"", inline: bool = False) -> bytes:
        """Run a short script that may safely run twice. It can use `$workdir` and the scheduler's functions."""
        reply = self.session.ask(request, public_until=public_until, inline=inline)
        if reply.status:
            raise HpckitError(f"{self.profile.name}: {error_text(reply)}")
        return reply.stdout

    def ask_inline(self, request: str) -> bytes:
        """As `ask`, for the functions that run in the session's own shell."""
        return self.ask(f"{request}\n:", inline=True)

    def query(self, request: str) -> str:
        """As `ask`, for an answer that the debug log may show. A report's notes are lines of the jobs' logs."""
        return self.ask(request, public_until=b"@@notes").decode(errors="replace")

    def poll(self, records: Sequence[Record], known: Collection[str] | None, waiting: bool) -> list[Record]:
        """As `Backend.poll`."""
        if waiting and (unchanged := self._pacer.unchanged(records)) is not None:
            return unchanged
        began, interval = time.monotonic(), self.profile.poll_interval
        max_age = self._pacer.max_age(records) if waiting else interval.seconds if interval else 0
        first = self._pacer.before_report(records) if waiting else []
        status = self._report(records, max_age, list_all=known is not None, first=first)
        # Rarely, another machine has submitted or resumed something. Only that costs more round trips.
        unknown = [] if known is None else [run for run in status.listed if run not in known and run.isalnum()]
        behind = [record for record in records if _is_behind(record, status)]
        stored = {record.id: record for record in self._read_records(unknown, behind)} if unknown or behind else {}
        records = [reconcile.catch_up(each, stored[each.id]) if each.id in stored else each for each in records]
        if set(allocations.run_ids(records)) - set(status.asked_about):  # A resume has gone into an allocation.
            status = self._report(records, max_age, list_all=False)
        polled = [self._updated(record, status) for record in records]
        repeats = waiting and all(old.active == new.active for old, new in zip(records, polled, strict=True))
        polled = other_jobs.added(polled, self, status, status.queue_reply, max_age=max_age if repeats else 0)
        self._pacer.note(polled, status, time.monotonic() - began) if waiting else self._pacer.forget(polled)
        if discovered := [stored[run] for run in unknown if run in stored]:
            status = self._report(discovered, max_age, list_all=False)
            new = [self._updated(record, status) for record in discovered if status.receipts.get(record.id)]
            polled += other_jobs.added(new, self, status, status.queue_reply, max_age=0)
        return polled

    def free_gpus(self) -> list[Gpus]:
        """The scheduler's gpus.py has a `QUERY` and its `parse`."""
        listing = self.scheduler.entry.load("gpus")
        # report.sh's `kept` keeps the reply for as long as the site wants between two questions.
        max_age = self.profile.poll_interval.seconds if self.profile.poll_interval and not self.node else 0
        reply = self.query(f"list_gpus() {{\n{listing.QUERY}\n}}\nkept gpus {max_age} list_gpus")
        rows: list[Gpus] = listing.parse(reply.partition("\n")[2])
        return rows

    def close(self) -> None:
        self.session.close()
        self.transport.close()

    def _report(
        self, records: Sequence[Record], max_age: int, *, list_all: bool, first: Sequence[str] = ()
    ) -> report.StatusReport:
        lines = [f"resolve_submit {run.id} {run.submissions[-1].number}" for run in records if not run.submit_resolved]
        lines += [*first, *(["list_runs"] if list_all else [])]
        runs = tuple(dict.fromkeys([*(record.id for record in records), *allocations.run_ids(records)]))
        since, asked, answer = self._unkept.get(runs, (-math.inf, 0, ""))
        remembered = time.monotonic() < since + max_age
        lines.append(report.request(runs, None if remembered else max_age, self.scheduler.kill_messages))
        status, queue = report.parse(self.query("\n".join(lines)), self.scheduler.kill_messages)
        if remembered:
            status.asked, queue = asked, answer
        elif status.unkept:  # A full disk is no reason to ask twice a second.
            self._unkept[runs] = time.monotonic(), status.asked, queue
        status.queue_reply, status.asked_about = queue, runs
        self._annotations.update(status.annotations)
        try:
            status.queue = self.scheduler.parse_queue(queue) if records else status.queue
        except Exception as failure:  # The verdicts still count, and so do the other clusters' runs.
            status.queue = QueueSnapshot({}, f"parse_queue failed with {failure!r}")
        if (error := status.queue.query_error) and not self._query_error:
            feedback.warn(f"{self.profile.name}'s scheduler doesn't answer, so states may be old: {error}")
        self._query_error = error
        allocations.add_rows(records, status, self.scheduler.missing_grace_seconds)
        return status

    def _updated(self, record: Record, status: report.StatusReport) -> Record:
        receipts, last = status.receipts.get(record.id, {}), record.submissions[-1]
        # The submit script outlives its connection, so it may be at work or clearing up even now.
        ended = last.number in receipts and bool(receipts[last.number].end)
        resolved = record.submit_resolved or ended or time.time() > last.created + reconcile.SUBMIT_TIME
        record = record.with_void({number for number, receipt in receipts.items() if receipt.end == "void"})
        record = replace(record, submit_resolved=resolved, dir=f"{status.folder}/{record.id}")
        if not resolved and last.number not in receipts:
            return record
        record = replace(record, jobs=reconcile.reconcile(record, status, self.scheduler.missing_grace_seconds))
        return progress.added(replace(record, exiting=_exiting(record, status)), status)

    def _read_records(self, unknown: Sequence[str], known: Sequence[Record]) -> Iterator[Record]:
        runs = [*unknown, *(record.id for record in known)]
        indexed = {record.id: {"run.json": json.dumps(record.to_json())} for record in known}  # In case of a purge.
        files: dict[str, dict[str, str]] = defaultdict(dict)
        for line in self.ask(f"print_records {' '.join(runs)}").decode(errors="replace").splitlines():
            path, _, text = line.partition(":")
            run, _, name = path.partition("/")
            files[run][name] = text
        for run, present in files.items():
            texts = indexed.get(run, {}) | present
            if "run.json" not in texts:  # Its submission was called off, or is still arriving.
                continue
            try:
                record = Record.parse(run, texts.pop("run.json"), texts.values(), clusters.freeze(self.profile))
            except HpckitError as error:
                feedback.warn(str(error))
                continue
            # With a shared home folder a node sees the other nodes' runs, but not their processes.
            if self.node in (None, record.node):
                yield record


def _is_behind(record: Record, status: report.StatusReport) -> bool:
    ours = {each.number for each in record.submissions}
    theirs = {number for number, receipt in status.receipts.get(record.id, {}).items() if receipt.claimed}
    return bool(theirs - ours)


def _exiting(record: Record, status: report.StatusReport) -> frozenset[tuple[str, int]]:
    """The jobs that have ended while the scheduler still runs their processes, and no other point's."""
    slots = {key: (slot.tag, slot.array_index) for key, slot in record.array_slots().items() if not slot.allocation}
    busy, rows = {slots.get(job.key) for job in record.jobs if job.state.active}, status.queue.rows
    running = {slot for slot in slots.values() if slot in rows and rows[slot].state is State.RUNNING} - busy
    return frozenset(job.key for job in record.jobs if slots.get(job.key) in running)
