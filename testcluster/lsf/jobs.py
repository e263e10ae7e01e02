"""The records that the daemon keeps: a submission, and one job for each of its array's elements."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .options import Options
from .request import Request

NEW = "New job is waiting for scheduling"
REASONS = {
    "TERM_OWNER": "job killed by owner",
    "TERM_RUNLIMIT": "job killed after reaching LSF run time limit",
    "TERM_MEMLIMIT": "job killed after reaching LSF memory usage limit",
    "TERM_PREEMPT": "job killed after preemption",
    "TERM_REQUEUE_OWNER": "job killed and requeued by owner",
    "TERM_ORPHAN_SYSTEM": "orphaned job terminated automatically by LSF",
}

# For the element at a position of its array: True, False for "not yet", or None for "never".
Condition = Callable[[int], bool | None]


@dataclass
class Submission:
    id: int
    options: Options
    request: Request
    script: str
    cwd: str
    env: dict[str, str]
    umask: int
    condition: Condition | None = None
    terminal: int | None = None  # An interactive job's.
    submitted: float = field(default_factory=time.time)
    jobs: list[Job] = field(default_factory=list)

    def option(self, *names: str) -> str | None:
        return next((self.options[name][-1] for name in names if name in self.options), None)


@dataclass
class Job:
    submission: Submission
    index: int  # 0 outside an array.
    stat: str = "PEND"
    pending_reason: str = NEW
    slots: dict[str, int] = field(default_factory=dict)
    gpus: dict[str, list[int]] = field(default_factory=dict)
    started: float | None = None
    finished: float | None = None
    exit_code: int | None = None
    term: str | None = None
    max_mib: float = 0
    cpu_seconds: float = 0
    events: list[tuple[float, str]] = field(default_factory=list)

    @property
    def suffix(self) -> str:
        return f"[{self.index}]" if self.index else ""

    @property
    def id(self) -> str:
        return f"{self.submission.id}{self.suffix}"

    @property
    def name(self) -> str:
        return self.submission.request.name + self.suffix

    @property
    def exit_reason(self) -> str:
        return f"{self.term}: {REASONS[self.term]}" if self.term and self.finished else ""

    @property
    def run_seconds(self) -> int:
        return int((self.finished or time.time()) - self.started) if self.started else 0

    def reserved_mib(self, slots: int) -> float:
        """What it reserves on a host where it has that many slots."""
        request = self.submission.request
        return request.reserve_mib * (slots if request.reserve_per_slot else 1)

    def limit_mib(self, per: str) -> float | None:
        """The limit on the memory of all its processes together."""
        request = self.submission.request
        return request.limit_mib and request.limit_mib * {"slot": request.slots, "host": len(self.slots)}.get(per, 1)

    def note(self, event: str) -> None:
        self.events.append((time.time(), event))
