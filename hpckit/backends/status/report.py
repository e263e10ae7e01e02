"""Reads what report.sh prints: receipts, verdicts, cancels and the scheduler's notes."""

import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hpckit import runtime, shell
from hpckit.runtime import protocol
from hpckit.runtime.protocol import Receipt, Verdict
from hpckit.schedulers.base import QueueSnapshot
from hpckit.states import State

LIBRARY = shell.Program(
    runtime.LOGIN,
    "transfer/listing.sh",
    "backends/status/script_notes.sh",
    "backends/status/report.sh",
    "backends/status/glance.sh",
    "backends/status/log_reads.sh",
    "backends/status/file_tails.sh",
)


@dataclass
class StatusReport:
    """All times are by the cluster's clock. Files are named from the folder of runs."""

    now: int
    skew: float = 0  # How far this machine's clock is ahead.
    folder: str = ""
    asked_about: Sequence[str] = ()  # The runs' ids.
    present: set[str] = field(default_factory=set)
    listed: list[str] = field(default_factory=list)
    receipts: dict[str, dict[int, Receipt]] = field(default_factory=lambda: defaultdict(dict))
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # By RUN/steps/STEP/POINT.
    begun: set[str] = field(default_factory=set)  # Likewise: those with a log, and no verdict.
    cancelled: set[str] = field(default_factory=set)  # "RUN SUBMISSION *", or "... STEP *", or "... STEP POINT".
    notes: dict[str, State] = field(default_factory=dict)  # By file, without its suffix.
    last_lines: dict[str, str] = field(default_factory=dict)  # Of the running jobs' logs, likewise.
    annotations: dict[str, str] = field(default_factory=lambda: defaultdict(str))  # By run.
    takes_notes: bool = False  # The scheduler writes any at all.
    queue: QueueSnapshot = field(default_factory=lambda: QueueSnapshot({}))
    queue_reply: str = ""  # As the scheduler gave it.
    asked: int = 0  # When the scheduler was.
    unasked: set[str] = field(default_factory=set)  # Tags that it wasn't asked about then.
    unkept: bool = False  # The cluster had no room to keep its answer.


def request(runs: Sequence[str], max_age: int | None, kill_messages: Mapping[str, State]) -> str:
    """`max_age`: the seconds that the scheduler's answer may be old. With None it isn't asked."""
    return shell.join(["report", "never" if max_age is None else str(max_age), "|".join(kill_messages), *runs])


def parse(reply: str, kill_messages: Mapping[str, State]) -> tuple[StatusReport, str]:
    """The report, and the scheduler's own reply for it to parse."""
    sections = protocol.sections(reply, r"@@(\w+)[ \n]")
    now = int(sections["now"])
    asked, _, queue = sections["queue"].partition("\n")
    skew = time.time() - now
    found = StatusReport(now, round(skew) if abs(skew) > 30 else 0, asked=int(asked or 0))
    found.folder, found.takes_notes = sections["folder"].rstrip("\n"), bool(kill_messages)
    found.present, found.listed = set(sections["present"].split()), sections["all"].split()
    found.begun, found.unkept = set(sections["begun"].split()), "unkept" in sections
    found.unasked = {line.rpartition(" ")[2] for line in sections["unasked"].splitlines()}
    for run, number, line in re.findall(r"^(\w+)/\w+/(\d+)/receipt:(\w+ .+)", sections["receipts"], re.M):
        found.receipts[run].setdefault(int(number), Receipt()).read(line)
    for line in sections["verdicts"].split("\n"):
        path, _, text = line.partition(".state:")
        if verdict := Verdict.parse(text):
            found.verdicts[path] = verdict
    found.cancelled = {line.replace("/cancelled:", " ", 1) for line in sections["cancelled"].split("\n")}
    for path, text in re.findall(r"^(\S+)\.(?:out|log):(.*)", sections["notes"], re.M):
        if state := next((state for pattern, state in kill_messages.items() if re.search(pattern, text)), None):
            found.notes.setdefault(path, state)
        elif text.startswith(protocol.ATTEMPT_MARK):  # What came before was about an earlier one.
            found.notes.pop(path, None)
    found.last_lines = dict(re.findall(r"^(\S+?)\.log:(.*)", sections["lines"], re.M))
    for run, line in re.findall(r"^(\w+)/\.hpckit-annotations:(.+)", sections["annotations"], re.M):
        found.annotations[run] += f"{line}\n"
    return found, queue


def parse_metrics(reply: bytes) -> dict[str, bytes]:
    """What `read_metrics` prints, by folder."""
    files = protocol.sections(reply, r"==> (\S+)/metrics\.json <==\n")
    return {folder.decode(): text for folder, text in files.items()}
