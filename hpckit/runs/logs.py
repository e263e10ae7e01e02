"""Reads a run's logs, once or as they grow."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hpckit import backends, feedback
from hpckit.backends.base import LogRead
from hpckit.errors import UnreachableError
from hpckit.records import Job, JobKey
from hpckit.runs import log_starts, waiting
from hpckit.runs.selection import Selection
from hpckit.runtime import protocol
from hpckit.states import State

PIECE = 4 << 20
_FIRST_READ = 1 << 14
_BUDGET = 16 << 20  # The most bytes that one request asks for.
_LOOKS_A_SECOND, _LONGEST_GAP = 50, 15
# Such a job has its verdict first, and then its program has the scheduler's grace period in which to print.
_KILLED = (State.CANCELLED, State.TIMEOUT, State.PREEMPTED, State.OUT_OF_MEMORY)
_GRACE_SECONDS = 40
_LAST_TRIES = 3

Attempts = Mapping[JobKey, int]


class Piece(NamedTuple):
    part: str  # Whose it is, as in RUN/step/3. Empty where there is only one job.
    data: bytes
    last: bool


class _Chunk(NamedTuple):
    job: Job
    data: bytes
    end: int
    more: bool


def read(selection: Selection, *, follow: bool, tail: int | None, past: Attempts) -> Iterator[Piece]:
    """The jobs' logs, without the attempts that `past` counts. Each poll gives a piece for each open log."""
    logs = _Logs(selection, tail, past, follows=follow)
    if not follow:
        selection.refresh()
        yield from logs.read(lambda job: False)
        return
    failures, over_since = 0, None

    def may_print(job: Job) -> bool:
        if job.state not in _KILLED:
            return job.state.active
        if over_since is None:  # Until then, the scheduler's answer may be an old one.
            return job.key in selection.record.exiting or time.time() < (job.ended or 0) + _GRACE_SECONDS
        return job.key in selection.record.exiting and time.monotonic() < over_since + _GRACE_SECONDS

    for _ in waiting.watch(selection, unfinished=logs.unfinished):
        over = not any(job.state.active for job in selection.jobs)
        try:
            yield from logs.read(may_print)
        except UnreachableError:  # The next poll connects again, or gives up.
            failures += over
            if failures == _LAST_TRIES:
                raise
        over_since = over_since or time.monotonic() if over else None


class _Logs:
    """Each job's log, and then the error files of an adopted job that has any."""

    def __init__(self, selection: Selection, tail: int | None, past: Attempts, *, follows: bool) -> None:
        streams = ("out", "err") if selection.record.adopted else ("out",)
        self._selection, self._streams = (
            selection,
            [_LogStream(selection, name, tail, past, follows) for name in streams],
        )

    def unfinished(self) -> bool:
        return any(stream.has_more(job) for stream in self._streams for job in self._selection.jobs)

    def read(self, may_print: Callable[[Job], bool]) -> Iterator[Piece]:
        jobs = self._selection.jobs
        places = {job.key: number for number, job in enumerate(jobs)}
        streams = [stream.read(jobs, may_print) for stream in self._streams]
        return (piece for _, piece in heapq.merge(*streams, key=lambda pair: places[pair[0].key]))


class _LogStream:
    def __init__(self, selection: Selection, name: str, tail: int | None, past: Attempts, follows: bool) -> None:
        self._selection, self._name, self._tail, self._past, self._follows = selection, name, tail, past, follows
        self._backend = backends.connect(selection.record.profile)
        adopted = self._backend.adopted if selection.record.adopted else None
        self._files = adopted.output if adopted else None
        # A purge can take the count of a job's attempts, which then starts again at 1.
        self._unstarted = {job.key for job in selection.jobs if job.state.active and not job.started}
        self._positions: dict[JobKey, int] = {}
        self._ends: dict[JobKey, tuple[int, bytes]] = {}  # The last pieces that the search for a start has just read.
        self._finished: dict[JobKey, Job | None] = {}  # Each job as it was when its log was read to the end.
        self._tailed: set[JobKey] | None = None  # A log that begins later is shown whole.
        self._began, self._next_look = time.monotonic(), 0.0

    def read(self, jobs: Sequence[Job], may_print: Callable[[Job], bool]) -> Iterator[tuple[Job, Piece]]:
        if self._tailed is None:
            self._tailed = {job.key for job in jobs if job.attempt}
        self._ends = {}
        wanted = self._wanted(jobs)
        self._find_starts([job for job in wanted if job.key not in self._positions])
        lasts = {job.key: not may_print(job) for job in wanted}
        first_size = PIECE if len(wanted) == 1 else min(max(_BUDGET // max(len(wanted), 1), 256), 1 << 14)
        for job, data, end, more in self._pieces([(job, self._positions[job.key]) for job in wanted], first_size):
            part, last = self._selection.record.part_name(job) if len(jobs) > 1 else "", lasts[job.key]
            if self._is_shared(job):
                part, last = "all", last and not any(each.state.active for each in jobs)
            yield job, Piece(f"{part} stderr".lstrip() if self._name == "err" else part, data, last and not more)
            self._positions[job.key], self._finished[job.key] = end, job if last and not more else None
        machines = self._backend.machines
        for job in jobs:
            if machines and job.state.active and not self.has_more(job) and (boot := machines.read_boot(job)):
                feedback.note(boot)

    def has_more(self, job: Job) -> bool:
        if job.key in self._positions:
            return self._finished.get(job.key) != job
        if not (job.attempt > self._past.get(job.key, 0) or (job.key in self._unstarted and job.started)):
            return False
        if self._files and self._name not in self._files.files(self._selection.record, job):
            return False
        return not (self._positions and self._is_shared(job))  # The first to start reads it for all.

    def _wanted(self, jobs: Sequence[Job]) -> list[Job]:
        """Open logs are looked at less often where there are many, or where each look takes processes."""
        wanted = list(filter(self.has_more, jobs))
        wanted = wanted[:1] if wanted and not self._positions and self._is_shared(wanted[0]) else wanted
        growing = {job.key for job in wanted if job.state.active and job.key in self._positions}
        if (now := time.monotonic()) < self._next_look:
            return [job for job in wanted if job.key not in growing]
        gap = max(0.5, min((now - self._began) / 20, _LONGEST_GAP)) if self._files else len(growing) / _LOOKS_A_SECOND
        self._next_look = now + gap
        return wanted

    def _is_shared(self, job: Job) -> bool:
        return bool(self._files and self._files.is_shared(self._selection.record, job, self._name))

    def _read(self, reads: Sequence[LogRead]) -> list[tuple[int, bytes]]:
        if self._files:
            return self._files.read_many(self._selection.record, reads, self._name)
        return self._backend.read_logs(self._selection.record, reads) if reads else []

    def _pieces(self, places: Sequence[tuple[Job, int]], size: int) -> Iterator[_Chunk]:
        """Each log from its position, job by job. One request brings the start of many, and those that have more go on
        in larger pieces."""
        step = 1 if size == PIECE else _BUDGET // size
        for start in range(0, len(places), step):
            chunks = self._read_on(places[start : start + step], size)
            longer = [(chunk.job, chunk.end) for chunk in chunks if chunk.more]
            rest = self._pieces(longer, min(size * 16, PIECE)) if size < PIECE else None
            for chunk in chunks:
                yield (latest := chunk)
                while latest.more:
                    yield (latest := next(rest) if rest else self._read_on([(chunk.job, latest.end)], size)[0])

    def _read_on(self, places: Sequence[tuple[Job, int]], size: int) -> list[_Chunk]:
        found, reads = {}, []
        for job, position in places:
            start, data = self._ends.pop(job.key, (position + 1, b""))
            if start <= position:
                found[job.key] = _Chunk(job, data[position - start :], start + len(data), more=False)
            else:
                follows = self._follows and (job.state.active or job.key in self._finished)
                reads.append(LogRead(job, position, size, follows))
        for each, (start, data) in zip(reads, self._read(reads), strict=True):
            end = (start if self._files else each.start) + len(data)  # A requeue may have begun the file again.
            found[each.job.key] = _Chunk(each.job, data, end, more=len(data) == size)
        return [found[job.key] for job, _ in places]

    def _find_starts(self, jobs: Sequence[Job]) -> None:
        first = min(max((1 << 19) // max(len(jobs), 1), 256 * ((self._tail or 0) + 1)), _FIRST_READ)
        searches: list[tuple[Job, log_starts.Search]] = []
        for job in jobs:
            if seen := self._past.get(job.key):
                searches.append((job, log_starts.after(protocol.attempt_line(seen + 1).encode(), first)))
            elif self._tail is not None and job.key in (self._tailed or ()):
                searches.append((job, log_starts.last_lines(self._tail, first)))
            else:
                self._positions[job.key] = 0
        queue = deque((LogRead(job, *next(search)), search) for job, search in searches)
        while queue:
            batch, room = [], _BUDGET
            while queue and (room := room - queue[0][0].size) >= 0:
                batch.append(queue.popleft())
            for (asked, search), piece in zip(batch, self._read([each for each, _ in batch]), strict=True):
                if asked.start < 0 and len(searches) * first <= _BUDGET:
                    self._ends[asked.job.key] = piece
                try:
                    queue.append((LogRead(asked.job, *search.send(piece)), search))
                except StopIteration as found:
                    self._start_at(asked.job, *found.value)

    def _start_at(self, job: Job, position: int, is_cut: bool) -> None:
        self._positions[job.key] = position
        if is_cut:
            name = f"{self._selection.record.id}/{self._selection.record.part_name(job)}"
            feedback.warn(f"a line in the log of {name} is longer than 1 MiB, so the tail starts within it")
