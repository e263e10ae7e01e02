"""Reads what adoption.sh prints of jobs that are known only by their ids, and names their output files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

from hpckit.runtime import protocol
from hpckit.schedulers.adoption import ANY, Adoption, JobRow, JobRows, PatternValues
from hpckit.schedulers.slurm import replies, tokenizer
from hpckit.states import State

# The first field only takes what a wrapper has left on the line.
_COMMON = ("_", "id", "own_id", "uid", "user", "submit", "state", "exit", "nodes", "start", "end")
_SQUEUE = (*_COMMON, "restarts", "limit", "folder", "name", "output", "error", "batch", "allocated", "reason", "_")
_ACCOUNTED = (*_COMMON, "limit", "folder", "name")
_SACCT = ((*_ACCOUNTED, "output", "error", "line"), (*_ACCOUNTED, "line"), _ACCOUNTED)
_ID = re.compile(r"(\d{1,10})(?:_\[?([\d,:-]+)(?:%\d+)?\]?|\+(\d+))?", re.ASCII)
_INTERACTIVE = re.compile(r"(\S*/)?(srun|salloc)\b")  # A command line that gives a job no output file.
_GOES_ON = ("REQUEUED", "RESIZING")
_REQUEUE_SECONDS = 3600  # An ended job can be requeued for as long as the controller remembers it.
_LAG_SECONDS = 120
_FLAGS = "[HOQsvW]*"  # Those that take no value, and so may share a hyphen with the next option.
_EDITED = "#EDITED"  # It comes before a script that has been written since the job was submitted.
_NO_INDEX = 4294967294  # What %a is outside an array.

Fields = Mapping[str, str]


class SlurmAdoption(Adoption):
    loses_elements = True
    limit_flags: ClassVar[Mapping[State, str]] = {State.TIMEOUT: "--time", State.OUT_OF_MEMORY: "--mem"}

    def parse(self, reply: str) -> JobRows:
        """The sections are `@squeue CLUSTER`, `@sacct CLUSTER` and `@script ID`. @failed follows an error."""
        sections = protocol.sections(reply, r"@((?:user|squeue|sacct|script)(?: \S*)?)\n")
        uid = next((heading[5:] for heading in sections if heading.startswith("user ")), None)
        now = replies.integer(sections.get(f"user {uid}", "").strip()) or 0
        error = "" if uid else "no reply"
        lives: dict[object, list[tuple[JobRow, str]]] = defaultdict(list)
        for heading, text in list(sections.items()):
            source, _, cluster = heading.partition(" ")
            if source == "squeue" and "@failed" in text.split("\n"):
                error = text.partition("@failed")[0].strip().rpartition("\n")[2] or "squeue failed"
            accounts = sections.get(f"sacct {cluster}", "@failed").rstrip()
            accounted = set(re.findall(r"^[^\x1f\n]*\x1f(\d+)", accounts, re.MULTILINE))
            for fields in _fields(text, [_SQUEUE] if source == "squeue" else _SACCT):
                row = _row(fields, source, cluster, uid)
                # Accounts that answer and lack a new job only lag, and the controller takes longer to forget.
                kept = protocol.job_number(row.status.id) in accounted or now < row.submitted + _LAG_SECONDS
                row = row._replace(whole=kept and not accounts.endswith("@failed"))
                line, script = fields.get("line", ""), sections.get(f"script {row.status.id}")
                if row.output is None and script is not None:
                    row = _with_guessed_files(row, line, script)
                if row.indices and not row.live and script is not None:
                    row = row._replace(requested=_requested(line, script))
                lives[cluster, fields["id"]].append((row, fields["state"]))
        return JobRows([row for rows in lives.values() for row in _joined(rows)], error)

    def file_name(self, pattern: str, values: PatternValues) -> str:
        if "\\" in pattern:  # It turns off all replacing.
            return re.sub(r"\\(\\?)", r"\1", pattern)
        index = _NO_INDEX if values.array_index is None else values.array_index
        own = values.own_id or (values.number if values.array_index is None else ANY)
        numbers = {"A": values.number, "a": index, "b": index % 10, "J": own, "j": own, "r": values.restarts}
        numbers |= {"n": 0, "t": 0}
        words = {"N": values.node, "S": ANY, "s": "batch", "u": values.user, "x": values.name}

        def replaced(match: re.Match[str]) -> str:
            width, letter = min(int(match[1] or 0), 10), match[2]
            if letter in numbers:
                return ANY if numbers[letter] == ANY else str(numbers[letter]).zfill(width)
            return words.get(letter, "%")

        return re.sub(r"%%|%(\d{0,9})([AabJjNnrSstux])", replaced, pattern)


def _fields(text: str, layouts: Sequence[Sequence[str]]) -> Iterator[Fields]:
    for cells in (line.replace("\x1e", "\n").split("\x1f") for line in text.split("\n")):
        fields = next((dict(zip(names, cells, strict=True)) for names in layouts if len(names) == len(cells)), None)
        if (
            fields
            and _ID.fullmatch(fields["id"])
            and replies.integer(fields["submit"])
            and fields["state"] != "REVOKED"
        ):
            yield fields


def _row(fields: Fields, source: str, cluster: str, uid: str | None) -> JobRow:
    number, indices, offset = next(_ID.finditer(fields["id"])).groups()
    live, code = source == "squeue", fields["exit"]
    if (waited := replies.integer(code)) is not None:  # An older squeue gives what wait() gave.
        code = f"{waited >> 8 & 255}:{waited & 127}"
    state, _, by = fields["state"].partition(" ")
    # For a job of salloc or srun, squeue's BatchHost is the machine where that was typed.
    nodes = fields["allocated" if fields.get("batch") == "0" else "nodes"]
    status = replies.status(number, state, f" {by}", code, nodes, source="sacct", cluster=cluster)
    reason = fields.get("reason", "")
    if live and (status.state is State.PENDING or reason == "DependencyNeverSatisfied"):
        status = replies.status(number, state, "", reason, "", source=source, cluster=cluster)
    node = re.sub(r"\[(\d+)[^]]*\]", r"\1", status.node).partition(",")[0]
    row = JobRow(
        status._replace(node=node),
        replies.array_indices(indices) if indices else (),
        live,
        fields["user"],
        fields["uid"] == uid,
        fields["name"],
        fields["folder"],
        int(fields["submit"]),
        # One that is cancelled while it waits is given a start, but no node.
        started=replies.integer(fields["start"]) if node and status.state is not State.PENDING else None,
        ended=None if status.state.active else replies.integer(fields["end"]),
        restarts=replies.integer(fields.get("restarts", "")) or 0,
        own_id=fields["own_id"] if "[" not in fields["id"] else "",
        component=bool(int(offset or 0)),
        limit_seconds=limit.seconds if (limit := tokenizer.time(fields["limit"])) else None,
        tag=tag[1] if (tag := re.search(rf"/({protocol.TAG})/?$", fields["folder"])) else "",
    )
    return _with_files(row, fields) if "output" in fields else row


def _with_files(row: JobRow, fields: Fields) -> JobRow:
    if fields.get("batch") == "0" or _INTERACTIVE.match(fields.get("line", "")):
        return row._replace(output="")
    output, error = ("" if fields[name] in ("(null)", "N/A") else fields[name] for name in ("output", "error"))
    error = "" if error == output else error
    if not output and not row.live:  # The accounts of a job from before an upgrade have none.
        return _with_guessed_files(row, fields["line"], "")
    # An older squeue makes the default name up, and gets an array's wrong.
    if output in ("", f"{row.folder}/slurm-{row.own_id or protocol.job_number(row.status.id)}.out"):
        output = _default_output(row)
    return row._replace(output=output, error=error)


def _with_guessed_files(row: JobRow, command_line: str, directives: str) -> JobRow:
    if _INTERACTIVE.match(command_line):
        return row._replace(output="")
    output, error = (_option(short, long, command_line, directives) for short, long in (("o", "ou"), ("e", "er")))
    return row._replace(output=output or _default_output(row), error=error, guessed=True)


@lru_cache(maxsize=16)  # Each of an array's rows asks.
def _requested(command_line: str, directives: str) -> Sequence[int]:
    """Slurm keeps no trace of the elements that were cancelled while others still waited."""
    in_doubt = _EDITED in directives.split("\n") or re.search(rf"\s(-{_FLAGS}a|--ar)", command_line)
    text = _option("a", "ar", command_line, "" if in_doubt else directives)
    found = _ID.fullmatch(f"0_{text}")
    return replies.array_indices(found[2]) if found else ()


def _option(short: str, long: str, command_line: str, directives: str) -> str:
    """The value that counted. The command line has lost its quotes, and what follows the script is the script's."""
    options = re.split(r" --wrap\b| [^-\s]\S*\.(?:sh|sbatch|slurm|job)(?: |$)", command_line)[0]
    texts = [re.sub(r"\s#.*", "", line[len("#SBATCH") :]) for line in directives.split("\n")] + [options]
    option = rf"""(?:^|\s)(?:-{_FLAGS}{short}\s*|--{long}\w*(?:=|\s+))(?:"([^"]*)"|'([^']*)'|(\S+))"""
    return next(("".join(found[-1]) for text in reversed(texts) if (found := re.findall(option, text))), "")


def _default_output(row: JobRow) -> str:
    return "slurm-%A_%a.out" if row.indices else "slurm-%j.out"


def _joined(rows: Sequence[tuple[JobRow, str]]) -> list[JobRow]:
    """One id's rows, each with its state's name. A requeue starts a new row, and resets the time of submission."""
    joined: list[JobRow] = []
    last_submit, last_state = 0, ""
    for row, state in sorted(rows, key=lambda pair: (pair[0].submitted, pair[0].live)):
        submit, before = row.submitted, joined[-1] if joined else None
        if before and row.live and (submit == last_submit or row.restarts):
            row = row._replace(requested=before.requested)  # Only the accounts have the command line.
        if before and submit == last_submit and row.restarts <= before.restarts:
            if before.status.state is row.status.state and not row.status.reason:  # Only sacct knows who cancelled.
                row = row._replace(status=row.status._replace(reason=before.status.reason))
            joined[-1] = row._replace(submitted=before.submitted, restarts=before.restarts + (last_state == "REQUEUED"))
        elif before and _continues(row, before, last_state):
            restarts = row.restarts or before.restarts + (last_state != "RESIZING")
            joined[-1] = row._replace(submitted=before.submitted, restarts=restarts)
        else:
            joined.append(row)
        last_submit, last_state = submit, state
    return joined


def _continues(row: JobRow, before: JobRow, state_before: str) -> bool:
    if (row.user, row.folder) != (before.user, before.folder) or (row.live and not row.restarts):
        return False
    return row.live or state_before in _GOES_ON or row.submitted < (before.ended or 0) + _REQUEUE_SECONDS


ADOPTION = SlurmAdoption
