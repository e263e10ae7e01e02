"""Reads what a run's calls have returned or raised. Only asking for a `CallEnd`'s value or answer unpickles."""

import ast
import io
import pickle
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpckit import backends, feedback
from hpckit.backends.base import FileTail
from hpckit.errors import CallError, HpckitError
from hpckit.formatting import show_size
from hpckit.records import Job, JobKey, Record
from hpckit.runs import explaining
from hpckit.runs.selection import Selection
from hpckit.runtime.call import running
from hpckit.states import State

MOST_BYTES = 2 << 30
_TAIL_BYTES = 64 << 10  # It holds the line of facts, and most results whole.
_PAUSES = (0.5, 1.5, 4)  # NFS may show a file later than the verdict.
_LATE_SECONDS = 90
_warned: set[str] = set()  # A map's calls all say the same.


class RemoteTraceback(Exception):
    """The cause of an exception that a call has raised."""


class CallEnd:
    """Of a job that has ended."""

    def __init__(self, record: Record, job: Job, tail: FileTail | None) -> None:
        self._selection = Selection(record) if job.point is None else Selection(record, job.step, job.point)
        self._job, self._tail = job, tail
        self.facts = _facts(tail.data) if tail else {}
        self.has_returned = job.state is State.COMPLETED and bool(self.facts)

    def answer(self) -> tuple[Any, BaseException | None]:
        """What the call returned, or else what it raised. It raises if that can't be told now."""
        if differing := self.facts.get("differs"):
            with feedback.once(_warned):
                feedback.warn(
                    f"run {self._selection.record.id} had the values that an import gives, and not those that the"
                    f" submitting program had, of: {differing}\n  if the call needs those, pass them as arguments"
                )
        if not self.has_returned:
            return None, self._raised() if self.facts else self._ending()
        stream = self._pickle()
        try:
            return _ResultReader(stream, self.facts["script"]).load(), None
        except Exception as error:
            problem = f"the result of {self._reference} can't be unpickled here: {type(error).__name__}: {error}"
            fix = "it stays on the cluster: ask again where its classes can be imported"
            raise HpckitError(problem, fix) from error

    def value(self) -> Any:
        value, error = self.answer()
        if error is not None:
            raise error
        return value

    @property
    def _reference(self) -> str:
        return self._selection.reference

    def _raised(self) -> BaseException:
        stream = self._pickle()
        error: Exception | None
        try:
            error = _ResultReader(stream, self.facts["script"]).load()
        except Exception:  # Its class is missing here, or differs.
            error = None
        if not isinstance(error, Exception):
            error = CallError(f"run {self._reference} raised {self.facts['summary']}")
        error.__cause__ = RemoteTraceback(f"in run {self._reference}\n{self.facts['traceback'].rstrip()}")
        return error

    def _ending(self) -> CallError:
        if self._job.state is State.COMPLETED:
            problem = f"the result of {self._reference} is {'damaged' if self._tail else 'gone from the cluster'}"
            return CallError(problem, f"`hpckit rerun {self._reference}` makes the call again")
        why = explaining.explain(self._selection)
        error = CallError("\n".join(map(str, why)))
        error.why = why[0]
        return error

    def _pickle(self) -> io.BytesIO:
        record, tail = self._selection.record, self._tail
        assert tail
        name = f"run-dir/{_name(record, self._job)}"
        if tail.total > MOST_BYTES:
            problem = (
                f"the result of {self._reference} is {show_size(tail.total)}, and the limit {show_size(MOST_BYTES)}"
            )
            raise HpckitError(problem, f"get it with `hpckit fetch {record.id} {name}`, and `pickle.load` that file")
        if len(tail.data) == tail.total:
            return io.BytesIO(tail.data)
        with backends.connect(record.profile).open_folder(record) as folder:
            if not (whole := folder.read_whole(name)):
                raise HpckitError(f"the result of {self._reference} is gone from the cluster")
        return whole


class _ResultReader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, script: str) -> None:
        super().__init__(stream)
        self._script = script

    def find_class(self, module: str, name: str) -> Any:
        if module == "hpckit_call.cloudpickle":
            module = "cloudpickle.cloudpickle"
        elif module.startswith("hpckit_call."):
            module = module.replace("hpckit_call", "hpckit.runtime.call", 1)
        elif module in (running.MAIN, "__main__"):  # Another script's class of that name is another class.
            module = "__main__" if self._script in ("", _running_script()) else self._script
        return super().find_class(running.portable(module), name)


def _running_script() -> str:
    """The name by which it could be imported."""
    main = sys.modules["__main__"]
    return getattr(getattr(main, "__spec__", None), "name", "") or Path(getattr(main, "__file__", "")).stem


def read(record: Record, jobs: Sequence[Job]) -> dict[JobKey, CallEnd]:
    """With one request for all."""
    wanted = {_name(record, job): job for job in jobs if job.state in (State.COMPLETED, State.FAILED) and job.attempt}
    backend = backends.connect(record.profile)
    tails = backend.read_tails(record, list(wanted), _TAIL_BYTES) if wanted else {}
    for pause in _PAUSES:
        if not (late := [name for name, job in wanted.items() if name not in tails and _may_be_late(job)]):
            break
        time.sleep(pause)
        tails |= backend.read_tails(record, late, _TAIL_BYTES)
    return {job.key: CallEnd(record, job, tails.get(_name(record, job))) for job in jobs}


def result(selection: Selection) -> Any:
    """Of jobs that have ended. A whole map's is a list."""
    outcomes = read(selection.record, selection.jobs).values()
    if selection.point is not None or not selection.record.steps[0].sweep:
        return next(iter(outcomes)).value()
    return [value for each in outcomes for value in (each.value() if each.facts.get("chunked") else [each.value()])]


def metrics(record: Record, jobs: Sequence[Job]) -> dict[JobKey, dict[str, float]]:
    """The numbers that the calls have returned."""
    outcomes = read(record, [job for job in jobs if job.state is State.COMPLETED]).items()
    return {
        key: {name: int(text) if text.lstrip("-").isdecimal() else float(text) for name, text in found.items()}
        for key, outcome in outcomes
        if (found := outcome.facts.get("metrics"))
    }


def _name(record: Record, job: Job) -> str:
    """With the attempt, so that an earlier one's is never taken for it."""
    kind = "pickle" if job.state is State.COMPLETED else "error"
    return f"returns/{record.point_number(job.step, job.point) or 0}.{job.attempt}.{kind}"


def _may_be_late(job: Job) -> bool:
    is_expected = job.state is State.COMPLETED or job.exit_code == 1
    return is_expected and time.time() < (job.ended or 0) + _LATE_SECONDS


def _facts(tail: bytes) -> dict[str, Any]:
    """Nothing, if the file is damaged."""
    try:
        facts = ast.literal_eval(tail.rpartition(b"\n")[2].decode())
    except (ValueError, SyntaxError):
        return {}
    return facts if isinstance(facts, dict) else {}
