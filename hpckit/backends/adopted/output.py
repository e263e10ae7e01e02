"""Reads an adopted job's own output files, unless it is plain that they hold something else by now."""

import os
import posixpath
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hpckit import feedback, shell
from hpckit.backends.adopted.facts import AdoptedFacts
from hpckit.backends.base import LogRead
from hpckit.backends.status import pacing
from hpckit.errors import HpckitError
from hpckit.formatting import roughly, show_name
from hpckit.records import Job, Record
from hpckit.runtime import protocol
from hpckit.schedulers.adoption import ANY, Adoption, PatternValues
from hpckit.schedulers.base import Scheduler
from hpckit.states import State

OUT, ERR = "out", "err"
_DISCARDED = ("/dev/null", "none")
_LATE_SECONDS = 10  # After its end, in which a job's last lines may still reach the file.
_KILL_SECONDS = 120  # The same for a job that had a grace period, or whose files the scheduler copies.
_EARLY_SECONDS = 300  # The file server has a clock of its own.
_PEEKS_PER_INTERVAL = 4  # However many elements of an array are followed.
_APPEAR_SECONDS = 60  # NFS may show a new file late.


class OutputFile(NamedTuple):
    path: str  # It may hold `ANY`.
    glob: str  # For where that isn't there. Empty if another job's file could match.
    own: bool  # Its name holds the job's id.

    @property
    def shown(self) -> str:
        return show_name(self.path.replace(ANY, "*"))


class JobOutput:
    def __init__(self, adoption: Adoption, scheduler: Scheduler, ask: Callable[[str], bytes], interval: int) -> None:
        """`interval`: the seconds between two looks at output that the scheduler holds."""
        self._adoption, self._scheduler, self._ask, self._interval = adoption, scheduler, ask, interval
        self._peeks: dict[tuple[str, str], tuple[float, int]] = {}  # When each stream was seen, and its size.
        self._first_peek = 0.0
        self._warned: set[tuple[str, str]] = set()
        self._facts: tuple[Record, AdoptedFacts] | None = None  # A wide array's are too long to read for each job.

    def files(self, record: Record, job: Job) -> dict[str, OutputFile | None]:
        """By stream. Its errors are one only if they go elsewhere. None: there is no such file, or it isn't known."""
        facts = self._facts_of(record)
        own = facts.elements.get(str(job.point), {})
        number, restarts = protocol.job_number(facts.job_id), max(job.attempt - 1, 0)
        name = facts.name or record.name
        values = PatternValues(number, own.get("own_id", ""), job.point, name, facts.user, job.node, restarts)
        patterns = own.get("output", facts.output), own.get("error", facts.error)
        output, error = (self._file(record.dir, each, values) if each else None for each in patterns)
        return {OUT: output} | ({ERR: error} if error and error != output else {})

    def is_shared(self, record: Record, job: Job, stream: str) -> bool:
        """Whether all elements of an array write to one file. What the scheduler spools is each element's own."""
        return not self._adoption.spools_output and self._have_one_file(record, job, stream)

    def doubt(self, record: Record, job: Job) -> str:
        """Why a line of its files may not be its own, if it may not."""
        for stream, file in self.files(record, job).items():
            if file and (not file.own or self.is_shared(record, job, stream)):
                return f"other jobs may write to {file.shown} too, so this may be another's error"
        return ""

    def _have_one_file(self, record: Record, job: Job, stream: str) -> bool:
        if len(record.jobs) == 1:
            return False
        other = record.jobs[0] if record.jobs[0].key != job.key else record.jobs[1]
        files = [self.files(record, replace(each, node=ANY)).get(stream) for each in (job, other)]
        return bool(files[0] and files[0] == files[1] and ANY not in files[0].path)

    def read(self, record: Record, job: Job, start: int, size: int, stream: str = OUT) -> tuple[int, bytes]:
        """As `Backend.read_log`. A file that has been begun again is read from its start."""
        return self.read_many(record, [LogRead(job, start, size)], stream)[0]

    def read_many(self, record: Record, reads: Sequence[LogRead], stream: str) -> list[tuple[int, bytes]]:
        """As `Backend.read_logs`. Only what the scheduler still holds takes a request for each."""
        facts, mark = self._facts_of(record), os.urandom(8).hex()
        found = [(max(each.start, 0), b"") for each in reads]
        files: dict[int, OutputFile] = {}
        calls = []
        for number, (job, start, size, _) in enumerate(reads):
            target = self._scheduler.cancel_target(facts.job_id, "", job.point)
            if self._adoption.spools_output and job.state.active:
                found[number] = self._peek(target, stream, start, size) if job.state is State.RUNNING else found[number]
            elif file := self.files(record, job).get(stream):
                call = shell.join(
                    ["read_output", target, file.path.replace(ANY, "?"), file.glob, str(start), str(size)]
                )
                files[number] = file
                calls.append(f"printf {mark}; {call} || exit")
            else:
                what = self._named(record, job)
                unknown = f"the scheduler no longer knows where the output of {what} went; look in {record.dir}"
                self._warn(record, "none", unknown if facts.output is None else f"{what} has no output file")
        replies = self._ask("\n".join(calls)).split(mark.encode())[1:] if calls else []
        for (number, file), reply in zip(files.items(), replies, strict=True):
            found[number] = self._piece(record, reads[number].job, stream, file, reply) or found[number]
        return found

    def _named(self, record: Record, job: Job) -> str:
        return f"job {protocol.job_number(self._scheduler.cancel_target(self._facts_of(record).job_id, '', job.point))}"

    def _piece(self, record: Record, job: Job, stream: str, file: OutputFile, reply: bytes) -> tuple[int, bytes] | None:
        facts, shown, what = self._facts_of(record), file.shown, self._named(record, job)
        if not reply:
            if not job.state.active or time.time() > (job.started or time.time()) + _APPEAR_SECONDS:
                guess = f"the scheduler no longer knows where the output of {what} went, and there is no {shown}"
                lost = f"{shown}, an output file of {what}, isn't there or can't be read"
                self._warn(record, f"missing {stream}", guess if facts.guessed else lost)
            return None
        head, _, data = reply.partition(b"\n")
        begin, _, changed = head.decode().split(" ")
        if changed.isdecimal() and not self._may_be_own(record, job, stream, file, int(changed) + facts.skew):
            return None
        return int(begin), data

    def _facts_of(self, record: Record) -> AdoptedFacts:
        if not (known := self._facts) or known[0] is not record:
            known = self._facts = record, AdoptedFacts.of(record)
        return known[1]

    def _file(self, folder: str, pattern: str, values: PatternValues) -> OutputFile | None:
        def named(these: PatternValues) -> str:
            return posixpath.join(folder, self._adoption.file_name(pattern, these))

        if pattern in _DISCARDED:
            return None
        own = named(values) != named(values._replace(number="0", own_id=values.own_id and "0"))
        # A node's host name may differ from the name that the scheduler has for it.
        vague = named(values._replace(node=ANY))
        glob = re.sub(r"[][*?\\()]", r"\\\g<0>", vague).replace(ANY, "*") if ANY in vague and own else ""
        return OutputFile(named(values), glob, own)

    def _may_be_own(self, record: Record, job: Job, stream: str, file: OutputFile, changed: float) -> bool:
        """By when it was last `changed`. Warns of any doubt."""
        shown, late = file.shown, 0.0
        if job.ended and not (file.own and not self._facts_of(record).superseded):
            writers = record.jobs if self._have_one_file(record, job, stream) else [job]
            late = changed - max(time.time() if each.state.active else each.ended or 0 for each in writers)
        slow = self._adoption.spools_output or job.state not in (State.COMPLETED, State.FAILED)
        if changed < record.created - _EARLY_SECONDS:
            why = "it was last written before the job was submitted"
        elif late > (_KILL_SECONDS if slow else _LATE_SECONDS):
            why = f"it was written {roughly(late)} after the job's end, probably by a later job"
        else:
            if (late > 1 and not slow) or (self._adoption.spools_output and not file.own):
                self._warn(record, "shared", f"{shown} may hold what another job has written")
            return True
        self._warn(record, "foreign", f"{shown} isn't shown as the log of {record.id}: {why}")
        return False

    def _peek(self, target: str, stream: str, start: int, size: int) -> tuple[int, bytes]:
        seen, known_size = self._peeks.get((target, stream), (0, None))
        self._first_peek = self._first_peek or time.monotonic()
        pause = pacing.query_gap(time.monotonic() - self._first_peek, self._interval) * max(
            1, len(self._peeks) / _PEEKS_PER_INTERVAL
        )
        if start == known_size and time.monotonic() < seen + pause:
            return start, b""
        try:
            head, _, data = self._ask(shell.join(["read_spooled", target, stream, str(start), str(size)])).partition(
                b"\n"
            )
            begin, known_size = map(int, head.split()[:2])
        except HpckitError as error:
            if error.maybe_sent:
                raise
            begin, known_size, data = max(start, 0), max(start, 0), b""
            if "finished" not in error.problem and (target, "peek") not in self._warned:  # Then it has its files.
                self._warned.add((target, "peek"))
                feedback.warn(f"the output of job {target} can't be read while it runs: {error.problem}")
        self._peeks[target, stream] = time.monotonic(), known_size
        return begin, data

    def _warn(self, record: Record, kind: str, text: str) -> None:
        """Once for a whole array."""
        if (record.id, kind) not in self._warned:
            self._warned.add((record.id, kind))
            feedback.warn(text)
