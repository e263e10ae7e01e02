"""Waits for a run, and reads its logs as they grow."""

from __future__ import annotations

import codecs
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from hpckit import backends, feedback
from hpckit.errors import UnreachableError
from hpckit.records import Job, Record
from hpckit.runs import polling
from hpckit.states import State

_PIECE = 4 << 20
_PAUSE = 0.5
_UNKNOWN_SECONDS = 10  # NFS may show a verdict late.
_OUTAGE_SECONDS = 15 * 60


def watch(record: Record, jobs: Callable[[], Sequence[Job]]) -> Iterator[None]:
    """Poll until `jobs()` are over, yielding after each poll. A lost connection is opened again."""
    told, last_answer, last_certain, lost = "", None, time.monotonic(), False
    while True:
        began = time.monotonic()
        try:
            polling.poll(record.profile, [record], waiting=True)
        except UnreachableError as error:
            if last_answer is None or began - last_answer > _OUTAGE_SECONDS:
                raise
            if not lost:
                feedback.warn(f"{error.problem}; the job goes on, and hpckit keeps trying")
            lost = True
            time.sleep(min(1 + (began - last_answer) / 4, 30))
            continue
        cost, lost = time.monotonic() - began, False
        first, last_answer = last_answer is None, time.monotonic()
        active = not record.settled or any(job.state.active for job in jobs())
        if active and (summary := summarize(jobs())) != told:
            feedback.note(f"{record.id} {(told := summary)}")
        yield
        if active:
            last_certain = last_answer
        elif all(job.state is not State.UNKNOWN for job in jobs()) or last_answer - last_certain > _UNKNOWN_SECONDS:
            return
        # A large run takes the login node longer to report on, and so is asked less often.
        time.sleep(_PAUSE if first else min(max(_PAUSE, 4 * cost), 30))


def summarize(jobs: Sequence[Job]) -> str:
    if len(jobs) > 1:
        counts = Counter(job.state for job in jobs)
        return ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
    job = jobs[0]
    where = f" on {job.node}" if job.node and job.state is State.RUNNING else ""
    attempt = f", attempt {job.attempt}" if job.attempt > 1 and job.state is not State.PENDING else ""
    return f"{job.state}{where}{attempt}{f' ({job.reason})' if job.reason else ''}"


def logs(
    record: Record, jobs: Callable[[], Sequence[Job]], *, follow: bool, tail: int | None = None, only_new: bool = False
) -> Iterator[str]:
    """The jobs' logs as pieces of text. Where there are several, each line says whose it is.

    With `only_new`, the attempts that the record already knows of are left out.
    """
    readers: dict[tuple[str, int], _Reader] = {}
    backend = backends.connect(record.profile)
    past = {job.key: job.attempt for job in jobs() if only_new}
    if not follow:
        polling.poll(record.profile, [record])
    for rounds, _ in enumerate(watch(record, jobs) if follow else [None]):
        current = jobs()
        try:
            for job in current:
                seen = past.get(job.key, 0)
                if job.attempt > seen and job.key not in readers:
                    if seen:
                        start = _start_of_last(record, job, 1, f"hpckit: attempt {seen + 1}\n".encode())
                    else:
                        start = 0 if rounds or tail is None else _start_of_last(record, job, tail, b"\n")
                    prefix = f"[{record.part_name(job)}] " if len(current) > 1 else ""
                    readers[job.key] = _Reader(record, start, prefix)
                if job.key in readers:
                    yield from readers[job.key].read(job, last=not follow)
                elif boot := backend.read_boot(record, job) if job.state.active else "":
                    feedback.note(boot)
        except UnreachableError:  # The next poll connects again, or gives up.
            if not (follow and any(each.state.active for each in current)):
                raise


def read_tail(record: Record, job: Job, size: int) -> str:
    """The last `size` bytes of a job's log."""
    return backends.connect(record.profile).read_log(record, job, -size, size)[1].decode(errors="replace")


def _start_of_last(record: Record, job: Job, count: int, separator: bytes) -> int:
    """Where the log's last `count` pieces begin. It reads backwards, so a long log's start never crosses the wire."""
    backend, size = backends.connect(record.profile), 1 << 14
    start, data = backend.read_log(record, job, -size, size)
    if count == 0:
        return start + len(data)
    if separator == b"\n":
        data = data.removesuffix(separator)
    while len(pieces := data.rsplit(separator, count)) <= count:
        if start == 0:
            return 0
        count, size = count - len(pieces) + 1, min(size * 4, _PIECE, start)
        start, data = backend.read_log(record, job, start - size, size + len(separator) - 1)
    return start + len(pieces[0]) + len(separator)


class _Reader:
    def __init__(self, record: Record, start: int, prefix: str) -> None:
        self._backend, self._record, self._prefix = backends.connect(record.profile), record, prefix
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._position = start
        self._open_line = ""
        self._finished: Job | None = None

    def read(self, job: Job, *, last: bool) -> Iterator[str]:
        if job == self._finished:
            return
        while True:
            _, data = self._backend.read_log(self._record, job, self._position, _PIECE)
            self._position += len(data)
            final = len(data) < _PIECE and (last or not job.state.active)
            if text := self._marked(self._decoder.decode(data, final), final):
                yield text
            if len(data) < _PIECE:
                break
        self._finished = None if job.state.active else job

    def _marked(self, text: str, final: bool) -> str:
        if not self._prefix:
            return text
        *lines, self._open_line = (self._open_line + text).split("\n")
        if self._open_line and (final or len(self._open_line) > _PIECE):
            lines, self._open_line = [*lines, self._open_line], ""
        return "".join(f"{self._prefix}{line}\n" for line in lines)
