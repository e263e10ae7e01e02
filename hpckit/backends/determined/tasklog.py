"""Reads what log_relay.py put into a task's log: the job's own log by byte, its verdicts, and Determined's notes."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from hpckit.backends.determined import log_relay
from hpckit.backends.determined.api import DeterminedApi, parse_time
from hpckit.runtime.protocol import Verdict

_PAGE = 1000  # The master's own batch. It pages by rising id, which works only forwards.
_FAILURE = "hpckit can't start the job: "  # From start.sh.


class TaskLog:
    def __init__(self, api: DeterminedApi, task: str) -> None:
        self._api, self._task = api, task
        self._mark = (-1, "")  # Where the last read ended, and the time of a line that is no later.

    def read(self, start: int, size: int) -> tuple[int, bytes]:
        """As `Backend.read_log`. A read that goes on from the last one asks only for what is new."""
        if start < 0:
            start = max(0, start + next((offset + len(data) for offset, data, _ in self._backwards()), 0))
        end, since = self._mark  # Read once, since another thread may replace it.
        since = since if start == end else self._time_of(start)
        query = {"timestampAfter": _just_before(since)} if since else {}
        found = bytearray()
        lines = self._api.logs(self._task, stdtypes="stdout", orderBy="ORDER_BY_ASC", **query)
        for offset, data, time in _pieces(lines):
            since, ahead = time, offset - start - len(found)
            found += b"?" * min(ahead, size)  # The master has lost these.
            found += data[max(0, -ahead) :]
            if len(found) >= size:
                since = since if ahead <= 0 else ""
                break
        del found[size:]
        self._mark = (start + len(found), since)
        return start, bytes(found)

    def verdicts(self) -> tuple[list[Verdict], str]:
        """The latest verdicts, newest first, and why the job couldn't be set up, if that is so."""
        # A shell's sshd writes to stderr too, for every connection.
        lines = [line["log"].rstrip("\n") for line in self._latest(_PAGE, stdtypes="stderr", searchText="hpckit ")]
        verdicts = [
            Verdict.parse(line[len(log_relay.VERDICT) :]) for line in lines if line.startswith(log_relay.VERDICT)
        ]
        failures = [line.removeprefix(_FAILURE) for line in reversed(lines) if line.startswith(_FAILURE)]
        return list(filter(None, verdicts)), "; ".join(failures)

    def notes(self) -> str:
        lines = [line["log"].rstrip("\n") for line in reversed(self._latest(200))]
        return "".join(
            f"{line}\n" for line in lines if not (log_relay.decode(line) or line.startswith(log_relay.VERDICT))
        )

    def _latest(self, count: int, **query: str) -> list[dict[str, str]]:
        return list(self._api.logs(self._task, orderBy="ORDER_BY_DESC", limit=count, **query))

    def _time_of(self, position: int) -> str:
        """When the piece that holds this byte was logged. Empty: look from the start."""
        return next((time for offset, _, time in self._backwards() if offset <= position), "") if position else ""

    def _backwards(self) -> Iterator[tuple[int, bytes, str]]:
        before: dict[str, str] = {}
        while lines := self._latest(_PAGE, stdtypes="stdout", **before):
            yield from _pieces(lines)
            if len(lines) < _PAGE or before == (before := {"timestampBefore": lines[-1]["timestamp"]}):
                return


def _pieces(lines: Iterable[dict[str, str]]) -> Iterator[tuple[int, bytes, str]]:
    return ((*piece, line["timestamp"]) for line in lines if (piece := log_relay.decode(line["log"])))


def _just_before(timestamp: str) -> str:
    """`timestampAfter` leaves out lines of that very time, and several may share it."""
    return f"{parse_time(timestamp) - timedelta(microseconds=1):%Y-%m-%dT%H:%M:%S.%f}Z"
