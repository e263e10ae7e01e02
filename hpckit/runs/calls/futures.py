"""Futures for a run's jobs, and the thread that settles them."""

import atexit
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from hpckit import backends, feedback, threads
from hpckit.errors import HpckitError, UnreachableError
from hpckit.records import Job, Record
from hpckit.runs import polling, waiting
from hpckit.runs.calls import returns
from hpckit.runs.run import Run
from hpckit.runs.selection import Selection
from hpckit.states import State

T = TypeVar("T")

_LONGEST_PAUSE, _CANCEL_SECONDS = 30, 10
_TRIES = 3  # After an error that is no outage.
_exiting = threading.Event()
atexit.register(_exiting.set)  # Before the backends close, or a poll would log in again.


class CallFuture(Future[T]):
    """Done once its job has ended. Its result is unpickled when it is first asked for."""

    def __init__(self, selection: Selection, job: Job, tracker: "Tracker") -> None:
        super().__init__()
        self._selection, self._job, self._tracker = selection, job, tracker
        self._outcome: returns.CallEnd | None = None
        self._answer: tuple[Any, BaseException | None] | None = None
        self._is_cancelling = False  # It may start just before the cancel arrives, and is then cancelled all the same.
        self._changing, self._loading = threading.RLock(), threading.Lock()

    def __repr__(self) -> str:
        return f"<Future of {self.run!r}>"

    @property
    def run(self) -> Run:
        """The run, or the sweep's point, that makes this call."""
        record, job = self._selection.record, self._job
        return Run(record) if job.point is None else Run(record, job.step, job.point)

    def cancel(self) -> bool:
        cancel_waiting([self])
        return self.cancelled()

    def result(self, timeout: float | None = None) -> T:
        if (error := self.exception(timeout)) is not None:
            raise error
        assert self._answer
        value: T = self._answer[0]
        return value

    def exception(self, timeout: float | None = None) -> BaseException | None:
        lost = super().exception(timeout)
        with self._loading:
            if not self._outcome:
                return lost
            try:
                self._answer = self._answer or self._outcome.answer()
            except HpckitError as error:  # The next question may fare better.
                return error
            return self._answer[1]

    def _invoke_callbacks(self) -> None:
        if self._done_callbacks:  # type: ignore[attr-defined]
            self._tracker.call_back(super()._invoke_callbacks)  # type: ignore[misc]

    def _get_snapshot(self) -> tuple[bool, bool, Any, BaseException | None]:
        """asyncio reads a future through this, in newer Pythons."""
        if not self.done() or self.cancelled():
            return self.done(), self.cancelled(), None, None
        error = self.exception()
        return True, False, self.result() if error is None else None, error

    def _begin(self) -> None:
        with self._changing:
            if not (self.running() or self.done() or self._is_cancelling):
                self.set_running_or_notify_cancel()

    def _withdraw(self) -> None:
        with self._changing:
            if not (self.running() or self.done()) and super().cancel():
                self.set_running_or_notify_cancel()

    def _end(self, outcome: returns.CallEnd | None, error: HpckitError | None = None) -> None:
        with self._changing:
            if self.done():
                return
            self._outcome = outcome
            if outcome and outcome.has_returned:
                self.set_result(None)  # type: ignore[arg-type]
            else:
                self.set_exception(error or HpckitError("the call has failed"))


def cancel_waiting(futures: Iterable[CallFuture[Any]]) -> None:
    """Those that haven't started, with one request for each run."""
    by_run: dict[Selection, list[CallFuture[Any]]] = {}
    for future in futures:
        with future._changing:
            if not (future.running() or future.done()):
                future._is_cancelling = True
                by_run.setdefault(future._selection, []).append(future)
    for selection, own in by_run.items():
        try:
            record = Selection(selection.record).refresh().record
            jobs = {job.key: job for job in record.jobs if job.state is State.PENDING and not job.attempt}
            if chosen := [future for future in own if future._job.key in jobs]:
                backends.connect(record.profile).cancel(record, [jobs[future._job.key] for future in chosen])
                selection.record = polling.poll_if_possible(record, quietly=True)
            for future in chosen:
                future._withdraw()
        except HpckitError as error:
            feedback.warn(f"run {selection.record.id} could not be cancelled: {error}")
        finally:
            for future in own:
                future._is_cancelling = False


def cancel_soon(futures: Iterable[CallFuture[Any]]) -> None:
    """As `cancel_waiting`, for a caller that mustn't be held up by a silent connection."""
    if undone := [future for future in futures if not future.done()]:
        (thread := threads.start(cancel_waiting, undone)).join(_CANCEL_SECONDS)
        if thread.is_alive():
            feedback.warn("the cluster is slow to answer, so the calls that wait may not be cancelled")


class Tracker:
    """Polls all of its runs at once, for as long as any has a future that isn't done."""

    def __init__(self, outage_seconds: float = waiting.OUTAGE_SECONDS) -> None:
        self._outage_seconds, self._lock = outage_seconds, threading.Lock()
        self._open: dict[Selection, list[CallFuture[Any]]] = {}
        self._thread: threading.Thread | None = None
        self._calling_back: list[threading.Thread] = []
        self._unknown_since: dict[CallFuture[Any], float] = {}

    def add(self, record: Record) -> list[CallFuture[Any]]:
        selection = Selection(record)
        futures: list[CallFuture[Any]] = [CallFuture(selection, job, self) for job in record.jobs]
        with self._lock:
            self._open[selection] = list(futures)
            self._thread = self._thread or threads.start(self._work)
        return futures

    def undone(self) -> list[CallFuture[Any]]:
        with self._lock:
            return [future for futures in self._open.values() for future in futures if not future.done()]

    def join(self) -> None:
        """Until the last future's callbacks have run."""
        while threading.current_thread() not in self._calling_back:
            if not (busy := [each for each in (self._thread, *self._calling_back) if each and each.is_alive()]):
                return
            busy[0].join()

    def call_back(self, callbacks: Callable[[], None]) -> None:
        """Not on the thread that polls, since a callback may wait for another future, or exit."""
        if threading.current_thread() is self._thread:
            self._calling_back = [*filter(threading.Thread.is_alive, self._calling_back), threads.start(callbacks)]
        else:
            callbacks()

    def _work(self) -> None:
        last_answer, failures = time.monotonic(), 0
        while selections := self._watched():
            try:
                for _ in waiting.watch(*selections, retries=False):
                    for selection in selections:
                        self._settle(selection)
                    last_answer, failures = time.monotonic(), 0
                    if not self._is_all(selections):
                        break
            except Exception as error:
                silence, is_outage = time.monotonic() - last_answer, isinstance(error, UnreachableError)
                failures += 1
                if silence > self._outage_seconds if is_outage else failures >= _TRIES:
                    self._give_up(selections, error)
                    last_answer, failures = time.monotonic(), 0
                    continue
                # Paramiko hangs up as the program ends, a moment before `_exiting` is set.
                if not _exiting.wait(min(1 + silence / 4, _LONGEST_PAUSE)) and is_outage and failures == 1:
                    feedback.warn(f"{getattr(error, 'problem', error)}; the calls go on, and hpckit keeps trying")

    def _watched(self) -> list[Selection]:
        with self._lock:
            undone = {each: [it for it in futures if not it.done()] for each, futures in self._open.items()}
            self._open = {each: futures for each, futures in undone.items() if futures and not _exiting.is_set()}
            self._thread = self._thread if self._open else None
            return list(self._open)

    def _is_all(self, selections: Sequence[Selection]) -> bool:
        with self._lock:
            is_same = len(self._open) == len(selections) and not _exiting.is_set()
            return is_same and any(not future.done() for futures in self._open.values() for future in futures)

    def _settle(self, selection: Selection) -> None:
        record = selection.record
        jobs = {job.key: job for job in record.jobs}
        ended: dict[CallFuture[Any], Job] = {}
        for future in (each for each in self._open[selection] if not each.done()):
            job = jobs[future._job.key]
            if job.state is State.UNKNOWN:
                since = self._unknown_since.setdefault(future, time.monotonic())
                ended |= {future: job} if time.monotonic() > since + waiting.UNKNOWN_SECONDS else {}
            elif job.state is State.CANCELLED and (future._is_cancelling or not job.attempt) and not future.running():
                future._withdraw()
            elif not job.state.active:
                ended[future] = job
            elif job.state is State.RUNNING:
                future._begin()
        outcomes = returns.read(record, list(ended.values()))
        for future, job in ended.items():
            self._unknown_since.pop(future, None)
            future._end(outcomes[job.key])

    def _give_up(self, selections: Sequence[Selection], error: Exception) -> None:
        for future in (future for selection in selections for future in self._open[selection]):
            kind = UnreachableError if isinstance(error, UnreachableError) else HpckitError
            fix = f"the run goes on; ask again later with hpckit.get({future.run._selection.reference!r}).result()"
            lost = kind(getattr(error, "problem", repr(error)), fix)
            lost.__cause__ = error
            future._end(None, lost)
