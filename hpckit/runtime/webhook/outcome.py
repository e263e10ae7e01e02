"""How a run has ended, as far as its folder shows. A node doesn't ask the scheduler, so what is in doubt stays open."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .causes import compiled, first_rule

_NOTE_BYTES = 8192


class Ending(NamedTuple):
    step: str
    point: int
    state: str
    code: str = "-"
    reason: str = ""
    time: float = float("inf")  # For one that never started.
    notes: str = ""  # The scheduler's.


def tail(path: Path, size: int) -> str:
    """Of the last attempt."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return re.split(r"hpckit: attempt \d+\n", file.read().decode(errors="replace"))[-1]
    return ""


class RunOnNode:
    """`facts` are from backends/staging/webhook.py."""

    def __init__(self, home: Path, facts: "dict[str, Any]") -> None:
        self.home, self.run, self.facts = home, home.parent.parent, facts
        self.rules = {section: compiled(rules) for section, rules in facts["rules"].items()}
        self.cancelled = set(tail(self.run / "cancelled", 1 << 24).splitlines())

    def file(self, step: str, point: int, suffix: str) -> Path:
        return self.run / "steps" / step / f"{point}.{suffix}"

    def endings(self) -> "list[Ending] | None":
        """Of this submission's jobs, or None if one of them may still run."""
        found: list[Ending] = []
        for step in self.facts["steps"]:
            is_doomed = any(each.step in step["needs"] and each.state != "completed" for each in found)
            for output, points in step["jobs"].items():
                notes = tail(self.home / output, _NOTE_BYTES)
                for point in points:
                    ending = self._ending(step["name"], point, notes, is_doomed)
                    if not ending:
                        return None
                    found.append(ending)
        return found

    def _ending(self, step: str, point: int, notes: str, is_doomed: bool) -> "Ending | None":
        words = self._verdict(step, point)
        marks = {f"{self.home.name} {part}" for part in ("*", f"{step} *", f"{step} {point}")}
        if not words:
            state = "cancelled" if is_doomed or marks & self.cancelled else self._killed_as(notes)
            return Ending(step, point, state) if state else None
        _, _, event, code, started, time, _, _, reason = words
        if event in ("failed", "stopped"):
            own_notes = tail(self.file(step, point, "log"), _NOTE_BYTES) if event == "stopped" else ""
            killed = self._killed_as(notes + own_notes)
            event, reason = (killed, "") if killed and (event, killed) != ("failed", "cancelled") else (event, reason)
        if event not in self.facts["endings"]:
            return None
        return Ending(step, point, event, code, reason, float("inf" if started == "-" else time), notes)

    def _verdict(self, step: str, point: int) -> "list[str] | None":
        link = self.file(step, point, "verdict")
        lines = tail(self.file(step, point, "state"), _NOTE_BYTES).split("\n")[:-1]
        line = os.readlink(link) if link.is_symlink() else "".join(lines[-1:])  # noqa: PTH115 (Python 3.6)
        words = [*line.split(" ", 8), ""][:9]
        return words if len(words) == 9 and words[0] == self.home.name else None

    def _killed_as(self, notes: str) -> "str | None":
        """After a preemption, or a node's failure, the scheduler may queue the job again."""
        lines, cancel = notes.splitlines(), self.facts["cancel_message"]
        for pattern, state in self.facts["kill_messages"].items():
            if any(re.search(pattern, line) for line in lines):
                return None if state == "preempted" else str(state)
        cancels = [line for line in lines if cancel and re.search(cancel, line)]
        return "cancelled" if cancels and not first_rule(self.rules["log"], cancels[-1]) else None
