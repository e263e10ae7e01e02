"""Waits for runs."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hpckit import backends, feedback, threads
from hpckit.errors import UnreachableError
from hpckit.records import Job, JobKey, Record
from hpckit.runs import polling
from hpckit.runs.selection import Selection
from hpckit.states import State

_PAUSE, _LEAST_PAUSE = 0.5, 0.02
UNKNOWN_SECONDS = 10  # NFS may show a verdict late.
OUTAGE_SECONDS = 15 * 60
_FIRST_POLL_SECONDS = 3  # So that a timeout of 0 still finds a run over.

# The polls that outlived a deadline. A loop of short waits must not pile them up.
_under_way: dict[tuple[Selection, ...], tuple[threading.Event, list[BaseException]]] = {}


def watch(
    *selections: Selection,
    only: JobKey | None = None,
    deadline: float = math.inf,
    unfinished: Callable[[], bool] = lambda: False,
    retries: bool = True,
) -> Iterator[None]:
    """Poll until their jobs, or `only` that one, are over and nothing is `unfinished`, yielding after each poll.

    With `retries`, it outlasts a lost connection. At the `deadline`, by `time.monotonic`, it stops in any case.
    """
    last_answer, last_certain, lost, over = None, time.monotonic(), False, False
    summaries: dict[Selection, str] = {}
    asked, start = selections, time.monotonic()
    is_paced = all(backends.connect(each.record.profile).paces_itself for each in selections)
    limit = max(deadline, time.monotonic() + _FIRST_POLL_SECONDS)
    while (began := time.monotonic()) < limit:
        work = time.process_time()
        _note_awaited(asked, only)
        try:
            if not _poll(asked, limit, waiting=not over):
                return
        except UnreachableError as error:
            if not retries or last_answer is None or began - last_answer > OUTAGE_SECONDS:
                raise
            if not lost:
                feedback.warn(f"{error.problem}; the job goes on, and hpckit keeps trying")
            lost = True
            _sleep(1 + (began - last_answer) / 4, deadline)
            continue
        cost, lost, limit = time.monotonic() - began, False, deadline
        first, last_answer = last_answer is None, time.monotonic()
        jobs = {each: [job for job in each.jobs if only in (None, job.key)] for each in asked}
        active = [each for each in asked if not each.record.submit_resolved or any(j.state.active for j in jobs[each])]
        unknown = [each for each in asked if any(job.state is State.UNKNOWN for job in jobs[each])]
        for each in active:
            if (summary := summarize(jobs[each])) != summaries.get(each):
                summaries[each] = summary
                feedback.note(f"{each.record.id} {summary}")
        asked = tuple(dict.fromkeys(active + unknown)) or asked
        work = time.process_time() - work
        yield
        last_certain = last_answer if active else last_certain
        quiet = last_answer - last_certain
        over = not active and (not unknown or quiet > UNKNOWN_SECONDS)
        if over and not unfinished():
            return
        if is_paced and not over:  # A short job's end is seen at once, and a large run leaves this machine time.
            _sleep(
                max(min((last_answer - start) / 10, _PAUSE), _LEAST_PAUSE, 0 if first else min(2 * work, 5)), deadline
            )
        else:  # A large run takes longer to report on, and so is asked less often.
            _sleep(_PAUSE if first else max(_PAUSE, 4 * cost, quiet / 2 if over else 0), deadline)


def _note_awaited(selections: Sequence[Selection], only: JobKey | None) -> None:
    """Tells the backend which jobs of a large run to keep an eye on."""
    keys: dict[str, set[JobKey]] = {}
    whole = {each.record.id for each in selections if each.step is None and not only}
    for each in selections:
        own = () if each.record.id in whole else (job.key for job in each.jobs if only in (None, job.key))
        keys.setdefault(each.record.id, set()).update(own)
    for each in selections:
        if keys[each.record.id] != each.record.awaited:
            each.record = replace(each.record, awaited=frozenset(keys[each.record.id]))


def _sleep(seconds: float, deadline: float) -> None:
    time.sleep(max(0, min(seconds, 30, deadline - time.monotonic())))


def _refresh(selections: Sequence[Selection], *, waiting: bool) -> None:
    """One question to each machine, however many of the runs it has."""
    if len(selections) == 1:
        selections[0].refresh(waiting=waiting)
        return
    groups = polling.by_machine({each.record.id: each.record for each in selections}.values())
    answers = threads.fan_out(lambda group: polling.poll(group[0].profile, group, waiting=waiting), groups)
    latest = {record.id: record for answer in answers for record in answer}
    for each in selections:
        each.record = latest[each.record.id]


def _poll(selections: tuple[Selection, ...], deadline: float, *, waiting: bool) -> bool:
    """Whether the poll ended in time. On a silent connection, it blocks until the keep-alives give up."""
    if deadline == math.inf:
        _refresh(selections, waiting=waiting)
        return True
    fresh: tuple[threading.Event, list[BaseException]] = threading.Event(), []
    done, errors = _under_way.setdefault(selections, fresh)

    def work() -> None:
        try:
            _refresh(selections, waiting=waiting)
        except BaseException as error:
            errors.append(error)
        del _under_way[selections]
        done.set()

    if done is fresh[0]:
        threads.start(work)
    if (in_time := done.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))) and errors:
        raise errors[0]
    return in_time


def summarize(jobs: Sequence[Job]) -> str:
    if len(jobs) > 1:
        counts = Counter(job.state for job in jobs)
        return ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
    job = jobs[0]
    where = f" on {job.node}" if job.node and job.state is State.RUNNING else ""
    attempt = f", attempt {job.attempt}" if job.attempt > 1 and job.state is not State.PENDING else ""
    return f"{job.state}{where}{attempt}{f' ({job.reason})' if job.reason else ''}"


def read_tail(record: Record, job: Job, size: int) -> str:
    """The last `size` bytes of a job's log."""
    return backends.connect(record.profile).read_log(record, job, -size, size)[1].decode(errors="replace")
