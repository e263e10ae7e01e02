"""Reads what bjobs and bhist say. A job's name ends in its tag, as in unet.k3x9fa.1.0[7]."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpckit.schedulers.base import Queue, Row
from hpckit.states import State

# Any other STAT, such as PEND, PROV or WAIT, is a wait.
_STATES = {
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
# Any other reason is a failure.
TERMINATIONS = {
    State.TIMEOUT: ("RUNLIMIT", "CPULIMIT", "DEADLINE", "WINDOW"),
    State.OUT_OF_MEMORY: ("MEMLIMIT", "SWAP"),
    State.CANCELLED: ("OWNER", "ADMIN", "FORCE_OWNER", "FORCE_ADMIN", "BUCKET_KILL", "ORPHAN_SYSTEM"),
    State.PREEMPTED: ("PREEMPT", "LOAD", "CHKPNT"),
    State.PENDING: ("REQUEUE_OWNER", "REQUEUE_ADMIN"),  # It is EXIT for a moment, on its way back.
}
_RUN_LIMIT_CODE = 140  # SIGUSR2. An old LSF gives no other sign of its time limit.

_TAG = r"\.(?P<run>\w+)\.(?P<submission>\d{1,9})\.(?P<batch>\d{1,9})(?:\[(?P<index>\d{1,9})\](?:%\d+)?)?"
_ID = r"(?P<id>\d+)(?:\[(?P<element>\d{1,9})\])?"
_FIELDS = re.compile(
    rf"^{_ID}\|(?P<stat>[A-Z]+)\|(?P<code>[^|\n]*)\|(?P<hosts>[^|\n]*)\|[^|\n]*{_TAG}\|(?P<exit>[^|\n]*)\|(?P<why>.*)",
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


def parse_queue(reply: str) -> Queue:
    """The reply has the sections @bjobs, @pending and @bhist. @failed says that bjobs was cut short."""
    pieces = re.split(r"^@(bjobs|pending|bhist|failed)\n", reply, flags=re.MULTILINE)
    sections = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    listing = sections.get("bjobs", "")
    rows = dict(_rows(listing))
    for key, row in _rows(sections.get("pending", "")):
        if key in rows and rows[key].state is State.PENDING:
            rows[key] = rows[key]._replace(reason=row.reason)
    for key, row in _history(sections.get("bhist", "")):
        if key not in rows:
            rows[key] = row
        elif rows[key].state is State.FAILED:  # The plain table has neither exit codes nor reasons.
            rows[key] = row._replace(node=rows[key].node)
    # bjobs has been seen to print nothing and succeed, so only its heading or its denial is an answer.
    if _ANSWERED.search(listing) and "failed" not in sections:
        return Queue(rows)
    last_words = listing.strip().rpartition("\n")[2]
    return Queue(rows, last_words if last_words and not last_words[0].isdigit() else "bjobs gave no answer")


def _key(match: re.Match[str]) -> Key:
    tag = f"{match['run']}/submissions/{match['submission']}/{match['batch']}"
    return tag, int(match["element"] or match["index"] or 0)


def _rows(text: str) -> Iterator[tuple[Key, Row]]:
    for match in (*_FIELDS.finditer(text), *_TABLE.finditer(text)):
        fields = {name: "" if value in (None, "-") else value for name, value in match.groupdict().items()}
        state, reason = _STATES.get(fields["stat"], (State.PENDING, ""))
        row = Row(state, fields["id"], reason, 0 if state is State.COMPLETED else None)
        if state is State.PENDING:
            row = row._replace(reason=reason or " ".join(fields["why"].split()).rstrip(";"))
        elif state is State.FAILED:
            code = int(fields["code"]) if re.fullmatch(r"[0-9]{1,3}", fields.get("code", "")) else None
            row = _exited(fields["id"], code, fields.get("exit", ""))
        first_host = fields["hosts"].partition(":")[0].rpartition("*")[2]
        yield _key(match), row._replace(node=first_host)


def _exited(job_id: str, code: int | None, reason: str) -> Row:
    term = re.match(r"TERM_([A-Z_]+)", reason)
    state = next((state for state, terms in TERMINATIONS.items() if term and term[1] in terms), State.FAILED)
    if not term and code == _RUN_LIMIT_CODE:
        state = State.TIMEOUT
    return Row(state, job_id, reason.rstrip(";."), code if state is State.FAILED else None)


def _history(text: str) -> Iterator[tuple[Key, Row]]:
    """The jobs that have ended, from `bhist -l`."""
    for block in re.split(r"^Job <", text, flags=re.MULTILINE)[1:]:
        squeezed = "".join(block.split())  # It breaks lines anywhere, even inside a word.
        if not (heading := _HEADING.match(squeezed)):
            continue
        latest = re.split(r"Submittedfromhost|Pending:|Starting\(Pid", squeezed)[-1]
        code = re.search(r"Exited(?:withexitcode(\d{1,3})|bysignal(\d\d?))?", latest, re.ASCII)
        term = re.search(r"TERM_[A-Z_]+", latest)
        if "Donesuccessfully" in latest:
            yield _key(heading), Row(State.COMPLETED, heading["id"], exit_code=0)
        elif not term and code and "Signal<KILL>requestedbyuser" in latest:
            yield (
                _key(heading),
                Row(State.CANCELLED, heading["id"], "killed by its owner or an administrator"),
            )
        elif code or term:
            number = int(code[1]) if code and code[1] else 128 + int(code[2]) if code and code[2] else None
            row = _exited(heading["id"], number, term[0] if term else "")
            if not row.state.active:
                yield _key(heading), row
