"""`concurrent.futures` for a cluster."""

import concurrent.futures
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from types import TracebackType
from typing import Any, Generic, ParamSpec, TypeVar

from hpckit import feedback
from hpckit.config.units import MAX_POINTS
from hpckit.errors import InputError, UnreachableError
from hpckit.runs.calls import calling, futures
from hpckit.runs.calls.futures import CallFuture
from hpckit.runs.calls.pickling import Call
from hpckit.runs.planning import ClusterName, JobSource
from hpckit.runs.run import Run

P = ParamSpec("P")
T = TypeVar("T")

_MOST_CALLS = 1_000_000  # An iterable may never end.


class Executor(concurrent.futures.Executor):
    """Runs Python functions on a cluster. Each `submit` is a run, and each `map` a sweep.

    `job` is a job file or its keys, and further `keys` beat those. With `inside`, calls start in that allocation.
    A backend that makes a VM needs `yes`.
    """

    def __init__(
        self,
        job: JobSource | None = None,
        *,
        cluster: ClusterName = None,
        inside: Run | str | None = None,
        yes: bool = False,
        **keys: object,
    ) -> None:
        self._caller = calling.Caller(*calling.read(job, keys, cluster, inside), yes=yes)
        self._tracker, self._is_shut, self._lock = futures.Tracker(), False, threading.Lock()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> CallFuture[T]:
        """Ships the code and queues the call. The future's `run` is its `Run`."""
        return self._start(fn, [[(args, kwargs)]], is_map=False)[0]

    def map(
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> "MapResults[T]":
        """Queues all calls at once. `chunksize` of them share one Python process, folder and time limit."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        deadline = None if timeout is None else time.monotonic() + timeout
        calls: list[Call] = [(args, {}) for args in islice(zip(*iterables, strict=False), _MOST_CALLS + 1)]
        if len(calls) > _MOST_CALLS:
            raise InputError(f"a map takes at most {_MOST_CALLS:,} calls")
        points = [calls[start : start + chunksize] for start in range(0, len(calls), chunksize)]
        if len(points) > MAX_POINTS:
            fix = f"pass chunksize={-(-len(calls) // MAX_POINTS)} or more"
            raise InputError(f"{len(points):,} points are more than the {MAX_POINTS:,} that one run can hold", fix)
        return MapResults(self._start(fn, points, is_map=True), deadline, chunked=min(chunksize, len(calls)) > 1)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Without `wait` the runs go on, also after this program has ended."""
        with self._lock:
            self._is_shut = True
        if cancel_futures:
            (futures.cancel_waiting if wait else futures.cancel_soon)(self._tracker.undone())
        if wait:
            self._tracker.join()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, frames: TracebackType | None
    ) -> None:
        try:
            self.shutdown(wait=not isinstance(error, KeyboardInterrupt))
        finally:
            if runs := dict.fromkeys(future.run.id for future in self._tracker.undone()):
                feedback.warn(f"these runs go on, and `hpckit.get(ID).result()` gives their results: {' '.join(runs)}")

    def _start(self, fn: Callable[..., Any], points: list[list[Call]], *, is_map: bool) -> list[CallFuture[Any]]:
        if not callable(fn):
            raise InputError(f"a {type(fn).__name__} can't be called", "pass the function itself, then its arguments")
        with self._lock:
            if self._is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            return self._tracker.add(self._caller.submit(fn, points, is_map=is_map)) if points else []


class MapResults(Iterator[T], Generic[T]):
    """In the order of the calls. `run` is their sweep, or None if there were none."""

    def __init__(self, started: list[CallFuture[Any]], deadline: float | None, *, chunked: bool) -> None:
        self._selection = started[0]._selection if started else None
        self._values = _in_order(started[::-1], deadline, chunked)

    @property
    def run(self) -> Run | None:
        return Run(self._selection.record) if self._selection else None

    def __next__(self) -> T:
        value: T = next(self._values)
        return value

    def close(self) -> None:
        self._values.close()


def _in_order(left: list[CallFuture[Any]], deadline: float | None, chunked: bool) -> Generator[Any, None, None]:
    """As in the standard library, the calls that still wait are cancelled if nobody will take their results."""
    try:
        while left:
            value = left[-1].result(None if deadline is None else deadline - time.monotonic())
            left.pop()
            yield from value if chunked else [value]
    except (KeyboardInterrupt, UnreachableError):
        left.clear()
        raise
    finally:
        if not sys.is_finalizing():
            futures.cancel_soon(left)
