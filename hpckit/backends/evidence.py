"""Reads what report.sh prints: receipts, verdicts, cancels and the scheduler's notes."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hpckit.schedulers.base import Queue
from hpckit.states import State

_VERDICT = re.compile(r"(\d{1,9}) (\d{1,9}) (\w+) (\d{1,3}|-) (\d{1,12}|-) (\d{1,12}) (\S+) (\S*) ?(.*)", re.ASCII)


class Verdict(NamedTuple):
    """The supervisor's last line about a point."""

    submission: int
    attempt: int
    event: str
    exit_code: int | None
    started: int | None
    time: int
    job_id: str | None
    host: str
    reason: str

    @classmethod
    def parse(cls, line: str) -> Verdict | None:
        if not (match := _VERDICT.fullmatch(line)):
            return None
        submission, attempt, event, code, started, now, job_id, host, reason = match.groups()
        exit_code, start = (None if text == "-" else int(text) for text in (code, started))
        known_id = None if job_id == "-" else job_id
        return cls(int(submission), int(attempt), event, exit_code, start, int(now), known_id, host, reason)


@dataclass
class Receipt:
    claimed: int = 0
    ids: dict[int, str] = field(default_factory=dict)
    end: str = ""


@dataclass
class Evidence:
    """All times are by the cluster's clock. Files are named from the folder of runs."""

    now: int
    skew: float = 0  # How far this machine's clock is ahead.
    folder: str = ""
    present: set[str] = field(default_factory=set)
    listed: list[str] = field(default_factory=list)
    receipts: dict[str, dict[int, Receipt]] = field(default_factory=lambda: defaultdict(dict))
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # By RUN/steps/STEP/POINT.
    cancelled: set[str] = field(default_factory=set)  # "RUN SUBMISSION *", or "... STEP *", or "... STEP POINT".
    notes: dict[str, State] = field(default_factory=dict)  # By file, without its suffix.
    takes_notes: bool = False  # The scheduler writes any at all.
    queue: Queue = field(default_factory=lambda: Queue({}))
    asked: int = 0  # When the scheduler was.


def parse(reply: str, notes: Mapping[str, State]) -> tuple[Evidence, str]:
    """The evidence, and the scheduler's own reply for it to parse."""
    pieces = re.split(r"^@@(\w+)[ \n]", reply, flags=re.MULTILINE)
    sections = defaultdict(str, zip(pieces[1::2], pieces[2::2], strict=True))
    now = int(sections["now"])
    asked, _, queue = sections["queue"].partition("\n")
    skew = time.time() - now
    found = Evidence(now, round(skew) if abs(skew) > 30 else 0, sections["folder"].rstrip("\n"), asked=int(asked or 0))
    found.takes_notes = bool(notes)
    found.present, found.listed = set(sections["present"].split()), sections["all"].split()
    for run, number, word, value in re.findall(r"^(\w+)/\w+/(\d+)/receipt:(\w+) (.+)", sections["receipts"], re.M):
        receipt = found.receipts[run].setdefault(int(number), Receipt())
        first, _, rest = value.partition(" ")
        if word == "end":
            receipt.end = value
        elif word == "claimed" and value.isdecimal():
            receipt.claimed = int(value)
        elif word == "job" and first.isdecimal() and rest:
            receipt.ids[int(first)] = rest
    for line in sections["verdicts"].split("\n"):
        path, _, text = line.partition(".state:")
        if verdict := Verdict.parse(text):
            found.verdicts[path] = verdict
    found.cancelled = {line.replace("/cancelled:", " ", 1) for line in sections["cancelled"].split("\n")}
    for path, text in re.findall(r"^(\S+)\.(?:out|log):(.*)", sections["notes"], re.M):
        state = next((state for pattern, state in notes.items() if re.search(pattern, text)), None)
        if state:
            found.notes.setdefault(path, state)
        elif text.startswith("hpckit: attempt"):  # What came before was about an earlier one.
            found.notes.pop(path, None)
    return found, queue
