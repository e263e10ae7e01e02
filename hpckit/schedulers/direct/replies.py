"""Reads what `scheduler_query` prints of this machine's runners and supervisors."""

import re

from hpckit.runtime import protocol
from hpckit.schedulers.base import QueueSnapshot, SchedulerStatus
from hpckit.states import State

_LINE = re.compile(rf"(waiting|running) (\d+) ({protocol.TAG}) ?(.*)", re.ASCII)
_REASONS = {"@needs": "waits for an earlier step", "@turn": "waits for its turn"}
_GPU_WAIT = re.compile(r"@gpus (\d+) ?(.*?)(?: @behind (\w+)| @error (.*))?")


def parse_queue(reply: str) -> QueueSnapshot:
    rows: dict[tuple[str, int | None], SchedulerStatus] = {}
    for kind, runner, tag, rest in (match.groups() for match in map(_LINE.fullmatch, reply.split("\n")) if match):
        if kind == "waiting":
            rows[tag, None] = SchedulerStatus(State.PENDING, runner, _reason(rest))
        elif rest.isdecimal():
            rows[tag, int(rest)] = SchedulerStatus(State.RUNNING, runner)
    return QueueSnapshot(rows, "" if "listed" in reply.split("\n") else "ps failed")


def _reason(code: str) -> str:
    """The runner of an earlier hpckit writes these same sentences itself."""
    if not (match := _GPU_WAIT.fullmatch(code)):
        return _REASONS.get(code, code)
    count, model, earlier_run, error = match.groups()
    obstacle = f", behind run {earlier_run}" if earlier_run else f" ({error})" if error else ""
    return f"waits for {count} idle {model and model + ' '}GPU{'' if count == '1' else 's'}{obstacle}"
