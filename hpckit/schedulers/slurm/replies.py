"""Reads what squeue and sacct print. A job's working directory ends in its tag."""

import re
from collections.abc import Sequence

from hpckit.config.units import parse_indices
from hpckit.errors import InputError
from hpckit.runtime import protocol
from hpckit.schedulers.base import QueueSnapshot, SchedulerStatus
from hpckit.states import State

# Any other state, such as PENDING, CONFIGURING or REQUEUED, is a wait.
_STATES = {
    State.RUNNING: ("RUNNING", "COMPLETING", "RESIZING", "SIGNALING", "STAGE_OUT", "STOPPED", "SUSPENDED"),
    State.COMPLETED: ("COMPLETED",),
    State.FAILED: ("FAILED", "BOOT_FAIL", "LAUNCH_FAILED", "NODE_FAIL"),
    State.CANCELLED: ("CANCELLED",),
    State.TIMEOUT: ("TIMEOUT", "DEADLINE"),
    State.OUT_OF_MEMORY: ("OUT_OF_MEMORY", "OUT_OF_ME"),
    State.PREEMPTED: ("PREEMPTED",),
}
_REASON_STATES = ("BOOT_FAIL", "DEADLINE", "LAUNCH_FAILED", "NODE_FAIL", "SUSPENDED", "SPECIAL_EXIT")
_ORPHANED = "a job that it waited for didn't complete"
_ROW = re.compile(
    r"(?P<id>\d+)(?:_\[?(?P<indices>[\d,:-]+)(?:%\d+)?\]?)?\|(?P<state>[A-Z_]+)(?P<by>[^|]*)\|(?P<detail>[^|]*)"
    rf"\|(?P<nodes>[^|]*)\|(?:left=(?P<left>[\d:-]{{1,20}})\|)?.*/(?P<tag>{protocol.TAG})/?",
    re.ASCII,
)


def parse_queue(reply: str) -> QueueSnapshot:
    """The reply has the sections `@squeue CLUSTER` and `@sacct CLUSTER`. A line @failed follows squeue's error."""
    rows: dict[tuple[str, int | None], SchedulerStatus] = {}
    sections = protocol.sections(reply, r"@((?:squeue|sacct)(?: \S*)?)\n")
    error = "" if sections else "no reply"
    for heading, text in sections.items():
        source, _, cluster = heading.partition(" ")
        if source == "squeue" and "@failed" in text.split("\n"):
            error = text.replace("@failed", "").strip().rpartition("\n")[2] or "squeue failed"
        for match in filter(None, map(_ROW.fullmatch, text.split("\n"))):
            row = status(*match.group("id", "state", "by", "detail", "nodes"), source=source, cluster=cluster)
            row = row._replace(time_left=_seconds(match["left"] or ""))
            # The accounts of a job that is cancelled just as it is requeued stay at REQUEUED for good.
            stale = source == "sacct" and match["state"] == "REQUEUED" and not error
            for index in () if stale else array_indices(match["indices"]):
                rows[match["tag"], index] = _combined(rows.get((match["tag"], index)), row, source)
    return QueueSnapshot(rows, error)


def status(
    number: str, reported: str, by: str, detail: str, nodes: str, *, source: str, cluster: str
) -> SchedulerStatus:
    """`by` is what follows the state's name. `detail` is squeue's reason, or sacct's exit code."""
    state = next((state for state, names in _STATES.items() if reported in names), State.PENDING)
    reason, exit_code = "", None
    if reported in _REASON_STATES:
        reason = reported.lower().replace("_", " ")
    elif by.startswith(" by"):
        reason = f"cancelled by uid{by[3:]}"
    elif source == "squeue" and state in (State.PENDING, State.CANCELLED) and detail != "None":
        reason = detail
        if state is State.CANCELLED:  # squeue goes on showing why it waited, which is seldom why it ended.
            reason = _ORPHANED if detail == "DependencyNeverSatisfied" else f"cancelled while it waited: {detail}"
    if (code := re.fullmatch(r"(\d{1,3}):(\d{1,3})", detail)) and state in (State.FAILED, State.COMPLETED):
        exit_code = 128 + int(code[2]) if 0 < int(code[2]) < 32 else int(code[1])
        exit_code = exit_code or (0 if state is State.COMPLETED else None)
        if code[2] == "53":
            reason, exit_code = "Slurm could not open the job's folder or output file", None
    node = "" if nodes in ("None assigned", "n/a") else nodes
    job_id = f"{number};{cluster}" if cluster else number
    return SchedulerStatus(state, job_id, reason, exit_code, node, ending=reported in ("COMPLETING", "STAGE_OUT"))


def _seconds(span: str) -> int | None:
    """[DAYS-][HOURS:]MINUTES:SECONDS"""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", span)):
        return None
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _combined(earlier: SchedulerStatus | None, row: SchedulerStatus, source: str) -> SchedulerStatus:
    """squeue is read first and is up to date. sacct lags, but knows exit codes and who cancelled."""
    if earlier is None or source == "squeue":
        return row
    if earlier.state is row.state and not row.state.active:
        return row._replace(reason=_ORPHANED if earlier.reason == _ORPHANED else row.reason or earlier.reason)
    return earlier


def array_indices(text: str | None) -> Sequence[int]:
    try:
        return parse_indices(text) if text else (0,)
    except InputError:
        return ()


def integer(text: str) -> int | None:
    """Of a field that may hold a word instead, such as UNLIMITED."""
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else None
