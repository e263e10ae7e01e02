"""Keeps a long wait from loading the login node and the scheduler.

A full report takes some forty processes. So between two of them, a wait only *glances* at a few jobs' last verdicts,
which takes none. Reports and the scheduler's answers both grow rarer as the wait goes on.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from hpckit.backends.status import allocations
from hpckit.backends.status.report import StatusReport
from hpckit.records import Job, Record
from hpckit.runtime.protocol import ONGOING, Verdict
from hpckit.states import State

_LONGEST_QUERY_GAP, _LONGEST_REPORT_GAP = 240, 120
_NEW_WAIT_SECONDS = 300  # After a break this long, a wait counts as a new one.
_RUNNING_JOBS, _LAST_JOBS, _MOST_FILES = 8, 4, 256  # Glanced at: of a run, of each of its steps, and in all.
_FREE_REPORTS, _SECONDS_A_REPORT = 20, 300  # For news that isn't an end: at first, and then one more in that time.


def query_gap(waited: float, least: int) -> int:
    """How old the scheduler's answer may be, after so many seconds of waiting."""
    return max(least, min(int(waited / 2), _LONGEST_QUERY_GAP))


@dataclass
class _Watch:
    """What a wait knows of one run. Times are by `time.monotonic`."""

    began: float
    polled: float = 0
    record: Record | None = None  # As of the last report.
    due: float = 0
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # That report's, by file.
    cancels: int = 0  # How many lines its `cancelled` had.
    glance: Mapping[str, str] = field(default_factory=dict)  # The last one that led to a report.
    extra_reports: int = 0
    ending_since: float | None = None  # Its verdicts say that it is over, and the scheduler has yet to say how.


class Pacer:
    """One machine's."""

    def __init__(self, ask_inline: Callable[[str], bytes], watch_interval: int, least_interval: int) -> None:
        self._ask, self._watch_interval, self._least = ask_inline, watch_interval, least_interval
        self._watches: dict[str, _Watch] = {}

    def unchanged(self, records: Sequence[Record]) -> list[Record] | None:
        """The records as the last report left them, or None if it is time for another."""
        now = time.monotonic()
        watches = self._of(records, now)
        if any(now >= watch.due for watch in watches):
            return None
        pairs = list(zip(records, watches, strict=False))
        if not all(_is_current(watch.record, record) for record, watch in pairs):
            return None
        by_run = [_files(record) for record in records]
        files = [file for own in by_run for file in own][:_MOST_FILES]
        lines = self._ask(f"glance {' '.join(files)}").decode(errors="replace").split("\n") if files else []
        glance = {file: text for file, _, text in (line.partition(":") for line in lines)}
        glances = [{file: glance[file] for file in own if file in glance} for own in by_run]
        if sum(self._is_news(*pair, own, now) for pair, own in zip(pairs, glances, strict=True)):  # Each has to see it.
            return None
        return [replace(watch.record or record, awaited=record.awaited) for record, watch in pairs]

    def max_age(self, records: Sequence[Record]) -> int:
        """For the scheduler's answer in a wait's next report."""
        now = time.monotonic()
        watches = self._of(records, now)
        least = self._least or self._watch_interval
        gaps = [query_gap(now - watch.began, least) if least else 0 for watch in watches]
        gaps += [query_gap(now - w.ending_since, self._least or 1) for w in watches if w.ending_since is not None]
        return min(gaps)

    def before_report(self, records: Sequence[Record]) -> list[str]:
        """Shell for a wait's report to begin with."""
        if len(records) != 1 or len((record := records[0]).jobs) != 1 or self._watches[record.id].record:
            return []
        is_starting = (
            record.submissions[-1].allocation and record.submissions[-1].number == 1 and not record.jobs[0].attempt
        )
        return [f"linger {_path(record, record.jobs[0])}.state"] if is_starting else []

    def note(self, records: Sequence[Record], status: StatusReport, cost: float) -> None:
        """After a wait's report, which took `cost` seconds."""
        now = time.monotonic()
        for record, watch in zip_longest(records, self._of(records, now)):
            if record:
                watch.record, watch.verdicts = record, status.verdicts
                watch.cancels = sum(line.startswith(f"{record.id} ") for line in status.cancelled)
                is_ending = _is_ending(record, status.verdicts)
                watch.ending_since = (watch.ending_since or now) if is_ending else None
            gap = min((now - (watch.ending_since or watch.began)) / 3, _LONGEST_REPORT_GAP)
            watch.due = now + max(0.5, gap, 4 * cost if watch.ending_since is None else cost)

    def forget(self, records: Sequence[Record]) -> None:
        """A report outside the wait has overtaken its last."""
        for record in records:
            if watch := self._watches.get(record.id):
                watch.due = 0

    def _of(self, records: Sequence[Record], now: float) -> list[_Watch]:
        """With no run to wait for, the search for new ones is paced alike."""
        return [self._watch(run, now) for run in [record.id for record in records] or [""]]

    def _watch(self, run: str, now: float) -> _Watch:
        watch = self._watches.get(run)
        if not watch or now > watch.polled + _NEW_WAIT_SECONDS:
            watch = self._watches[run] = _Watch(now)
        watch.polled = now
        return watch

    def _is_news(self, record: Record, watch: _Watch, own: Mapping[str, str], now: float) -> bool:
        """`own` is the run's part of a glance."""
        verdicts = {file.removesuffix(".state"): Verdict.parse(text) for file, text in own.items() if ".state" in file}
        is_cancelled = int(own.get(f"{record.id}/cancelled") or 0) > watch.cancels
        changed = [path for path, verdict in verdicts.items() if verdict and verdict != watch.verdicts.get(path)]
        if own == watch.glance or not (changed or is_cancelled or "link" in own.values()):
            return False
        is_urgent = is_cancelled or any(not path.startswith(f"{record.id}/") for path in changed)
        for jobs in _last_jobs(record):
            paths = [_path(record, job) for job in jobs]
            events = [_event(record, verdicts.get(path)) for path in paths]
            is_urgent |= any(path in changed for path in paths) and all(each not in (None, *ONGOING) for each in events)
        if not is_urgent:
            if watch.extra_reports >= _FREE_REPORTS + math.floor((now - watch.began) / _SECONDS_A_REPORT):
                return False
            watch.extra_reports += 1
        if _is_ending(record, {path: each for path, each in verdicts.items() if each}):
            watch.ending_since = watch.ending_since or now
        watch.glance = own
        return True


def _is_current(known: Record | None, record: Record) -> bool:
    same = known and (known.jobs is record.jobs or known.jobs == record.jobs)
    return bool(known and same and record.submit_resolved and len(known.submissions) == len(record.submissions))


def _path(record: Record, job: Job) -> str:
    return f"{record.id}/steps/{job.step}/{job.key[1]}"


def _event(record: Record, verdict: Verdict | None) -> str | None:
    """One of an earlier submission says nothing of a job that is active again."""
    return verdict.event if verdict and verdict.submission == record.submissions[-1].number else None


def _active(record: Record) -> list[Job]:
    return [job for job in record.jobs if job.state.active and (not record.awaited or job.key in record.awaited)]


def _last_jobs(record: Record) -> list[list[Job]]:
    """Of each step, the active jobs that start last. The step can't end before they have."""
    by_step: dict[str, list[Job]] = {}
    for job in _active(record):
        by_step.setdefault(job.step, []).append(job)
    return [jobs[-_LAST_JOBS:] for jobs in by_step.values()]


def _files(record: Record) -> list[str]:
    if not (last := [job for jobs in _last_jobs(record) for job in jobs]):
        return []
    running = [job for job in _active(record) if job.state is State.RUNNING][:_RUNNING_JOBS]
    paths = [*(_path(record, job) for job in (*last, *running)), *map(allocations.path, allocations.run_ids([record]))]
    return [f"{record.id}/cancelled", *(f"{path}.state" for path in dict.fromkeys(paths))]


def _is_ending(record: Record, verdicts: Mapping[str, Verdict]) -> bool:
    """Whether only the scheduler's word is missing. It has none to add to a job that has completed or is requeued."""
    if any(job.state is State.UNKNOWN for job in record.jobs) and not record.active:
        return True
    started = [job for job in _active(record) if job.state is State.RUNNING or _path(record, job) in verdicts]
    events = {_event(record, verdicts.get(_path(record, job))) for job in started}
    holders = (verdicts.get(allocations.path(run)) for run in allocations.run_ids([record]))
    is_evicted = record.active and any(each and each.event == "stopped" for each in holders)
    return is_evicted or (bool(events & {"failed", "stopped"}) and not events & {None, *ONGOING})
