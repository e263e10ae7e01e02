"""Reads what bjobs and bhist say. A job's name ends in its tag, as in unet.k3x9fa.1.0[7]."""

import re
from collections.abc import Iterator, Mapping

from hpckit.config.units import Memory
from hpckit.runtime import protocol
from hpckit.schedulers.base import QueueSnapshot, SchedulerStatus
from hpckit.schedulers.lsf.dialect import TERMINATIONS
from hpckit.states import State

# Any other STAT, such as PEND, PROV or WAIT, is a wait.
STATES = {
    "PSUSP": (State.PENDING, "held"),
    "RUN": (State.RUNNING, ""),
    "USUSP": (State.RUNNING, "suspended by its owner or an administrator"),
    "SSUSP": (State.RUNNING, "suspended by LSF"),
    "UNKWN": (State.RUNNING, "LSF has lost contact with its host"),
    "ZOMBI": (State.RUNNING, "killed, but its host doesn't answer"),
    "DONE": (State.COMPLETED, ""),
    "PDONE": (State.COMPLETED, ""),
    "PERR": (State.COMPLETED, "its post-execution command failed"),
    "EXIT": (State.FAILED, ""),
}
_RUN_LIMIT_CODE = 140  # SIGUSR2. An old LSF gives no other sign of its time limit.
_KILL_CODES = (130, 137, 143)  # INT, KILL and TERM, with which LSF ends a job.

_TAG = rf"\.(?P<tag>{protocol.SHORT_TAG})(?:\[(?P<index>\d{{1,9}})\](?:%\d+)?)?"
_ID = r"(?P<id>\d+)(?:\[(?P<element>\d{1,9})\])?"
_FIELDS = re.compile(
    rf"^{_ID}\|(?P<stat>[A-Z]+)\|(?P<code>[^|\n]*)\|(?P<hosts>[^|\n]*)\|[^|\n]*{_TAG}\|(?P<exit>[^|\n]*)\|(?P<why>.*?)"
    r"(?:\|(?P<ran>[^|\n]*)\|(?P<limit>[^|\n]*))?$",
    re.ASCII | re.MULTILINE,
)
# In the plain table EXEC_HOST may be blank. Under `bjobs -p` the reasons follow on indented lines.
_TABLE = re.compile(
    rf"^{_ID} +\S+ +(?P<stat>[A-Z]+) +\S+ +\S+ +(?:(?P<hosts>\S+) +)?\S*{_TAG} .*(?P<why>(?:\n .*)*)",
    re.ASCII | re.MULTILINE,
)
_ANSWERED = re.compile(r"^(JOBID\b|No (\w+ )?job found)", re.MULTILINE)
_HEADING = re.compile(rf"{_ID}>,JobName<[^<>]*{_TAG}>", re.ASCII)

Key = tuple[str, int | None]


def parse_queue(reply: str) -> QueueSnapshot:
    """The reply has the sections @bjobs, @pending, @bhist, @peaks and @reports. @failed: bjobs was cut short."""
    sections = protocol.sections(reply, r"@(bjobs|pending|bhist|peaks|reports|failed)\n")
    listing = sections["bjobs"]
    rows = dict(_rows(listing))
    for key, row in _rows(sections["pending"]):
        if key in rows and rows[key].state is State.PENDING:
            rows[key] = rows[key]._replace(reason=row.reason)
    for key, row in _history(sections["bhist"], _peaks(sections["peaks"], sections["reports"])):
        if key not in rows:
            rows[key] = row
        elif rows[key].state is State.FAILED:  # The plain table has neither exit codes nor reasons.
            rows[key] = row._replace(node=rows[key].node)
    # bjobs has been seen to print nothing and succeed, so only its heading or its denial is an answer.
    if _ANSWERED.search(listing) and "failed" not in sections:
        return QueueSnapshot(rows)
    last_line = listing.strip().rpartition("\n")[2]
    return QueueSnapshot(rows, last_line if last_line and not last_line[0].isdigit() else "bjobs gave no answer")


def _key(match: re.Match[str]) -> Key:
    return protocol.long_tag(match["tag"]), int(match["element"] or match["index"] or 0)


def _rows(text: str) -> Iterator[tuple[Key, SchedulerStatus]]:
    for match in (*_FIELDS.finditer(text), *_TABLE.finditer(text)):
        fields = {name: "" if value in (None, "-") else value for name, value in match.groupdict().items()}
        state, reason = STATES.get(fields["stat"], (State.PENDING, ""))
        row = SchedulerStatus(state, fields["id"], reason, 0 if state is State.COMPLETED else None)
        if state is State.PENDING:
            row = row._replace(reason=reason or " ".join(fields["why"].split()).rstrip(";"))
        elif state is State.FAILED:
            code = int(fields["code"]) if re.fullmatch(r"[0-9]{1,3}", fields.get("code", "")) else None
            row = _exited(fields["id"], code, fields.get("exit", ""))
        elif state is State.RUNNING:
            row = row._replace(time_left=_time_left(fields.get("ran", ""), fields.get("limit", "")))
        first_host = fields["hosts"].partition(":")[0].rpartition("*")[2]
        yield _key(match), row._replace(node=first_host)


def _time_left(ran: str, limit: str) -> int | None:
    """`16038 second(s)` and `1440.0`, perhaps with /HOST after the minutes; at some sites, two times as H:MM:SS."""
    text = f"{ran}|{limit.partition('/')[0]}"
    if plain := re.fullmatch(r"(\d{1,12}) second\(s\)\|(\d{1,12}\.\d)", text, re.ASCII):
        allowed, used = round(float(plain[2]) * 60), int(plain[1])
    elif clocks := re.fullmatch(r"(\d{1,9}):(\d\d):(\d\d)\|(\d{1,9}):(\d\d):(\d\d)", text, re.ASCII):
        used, allowed = (int(clocks[n]) * 3600 + int(clocks[n + 1]) * 60 + int(clocks[n + 2]) for n in (1, 4))
    else:
        return None
    return allowed - used if allowed else None


def _exited(job_id: str, code: int | None, reason: str) -> SchedulerStatus:
    term = re.match(r"TERM_([A-Z_]+)", reason)
    state = next((state for state, terms in TERMINATIONS.items() if term and term[1] in terms), State.FAILED)
    if not term and code == _RUN_LIMIT_CODE:
        state = State.TIMEOUT
    return SchedulerStatus(state, job_id, reason.rstrip(";."), code if state is State.FAILED else None)


def _blocks(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each of hpckit's jobs in a long listing. The match is on its text without spaces, since lines break anywhere."""
    for block in re.split(r"^Job <", text, flags=re.MULTILINE)[1:]:
        if heading := _HEADING.match("".join(block.split())):
            yield heading, block


def _peaks(bjobs: str, reports: str) -> dict[Key, int]:
    """The most MiB that each job held, from the reports in their output files and from `bjobs -l`."""
    lines = re.findall(r"^(\S+)/(\d{1,9})\.out: *Max Memory *: *(\d{1,12}) ([KM])B", reports, re.MULTILINE | re.ASCII)
    sizes: dict[Key, tuple[str, str]] = {(tag, int(index)): (size, unit) for tag, index, size, unit in lines}
    listed = {_key(heading): peak for heading, block in _blocks(bjobs) if (peak := peak_mib(block)) is not None}
    return {key: _mib(*size) for key, size in sizes.items()} | listed


def unwrapped(listing: str) -> str:
    """A long listing's lines break anywhere. The indent is as wide as an event's time, with its year or without."""
    return re.sub(r"\n(?: {26}| {21})", "", listing)


def peak_mib(block: str) -> int | None:
    peak = re.search(r"^ MAX MEM: (\d{1,12}) ([KM])bytes", block, re.MULTILINE | re.ASCII)
    return _mib(peak[1], peak[2]) if peak else None


def _mib(size: str, unit: str) -> int:
    return int(size) >> (10 if unit == "K" else 0)


def _memory_limit(block: str) -> int | None:
    """In MiB. It stands in a row of sizes, below a row of their names."""
    rows = re.search(r"^((?: [A-Z]+LIMIT)*) MEMLIMIT\b.*\n(.*)", block, re.MULTILINE)
    sizes = re.findall(r"(\d{1,12}) K\b", rows[2], re.ASCII)[len(rows[1].split()) :] if rows else []
    return int(sizes[0]) >> 10 if sizes else None


def _killed(row: SchedulerStatus, limit: int | None, peak: int | None) -> SchedulerStatus:
    """What is known of a job that ended by one of LSF's signals, with no reason and at nobody's request."""
    if not limit or (peak is not None and peak < limit):
        return row
    if peak is None:
        return row._replace(reason=f"LSF stopped it without a reason, as it does at its memory limit ({Memory(limit)})")
    return SchedulerStatus(State.OUT_OF_MEMORY, row.id, f"it held {peak}M, and its limit was {limit}M")


def _history(text: str, peaks: Mapping[Key, int]) -> Iterator[tuple[Key, SchedulerStatus]]:
    """The jobs that have ended, from `bhist -l`."""
    for heading, block in _blocks(text):
        if row := ending(heading["id"], block, peaks.get(_key(heading))):
            yield _key(heading), row


def ending(job_id: str, block: str, peak: int | None) -> SchedulerStatus | None:
    """How a job has ended, by its part of a long listing. `peak`: the most MiB that it held."""
    latest = re.split(r"Submittedfromhost|Pending:|Starting\(Pid", "".join(block.split()))[-1]
    code = re.search(r"Exited(?:withexitcode(\d{1,3})|bysignal(\d\d?))?", latest, re.ASCII)
    term = re.search(r"TERM_[A-Z_]+", latest)
    if "Donesuccessfully" in latest:
        return SchedulerStatus(State.COMPLETED, job_id, exit_code=0)
    if not term and code and "Signal<KILL>requestedbyuser" in latest:
        return SchedulerStatus(State.CANCELLED, job_id, "killed by its owner or an administrator")
    if not (code or term):
        return None
    number = int(code[1]) if code and code[1] else 128 + int(code[2]) if code and code[2] else None
    row = _exited(job_id, number, term[0] if term else "")
    if not term and number in _KILL_CODES:
        row = _killed(row, _memory_limit(block), peak)
    return None if row.state.active else row
