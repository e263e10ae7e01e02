"""Reads a run's folder where it lies. Files have the names that `fetch` gives them."""

import io
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from hpckit import runtime, shell
from hpckit.backends.files import contents, in_place
from hpckit.backends.files.contents import Contents
from hpckit.backends.staging import chdir
from hpckit.errors import HpckitError
from hpckit.records import Job, Record, Submission
from hpckit.transfer import engine, listing
from hpckit.transfer.engine import Options
from hpckit.transfer.listing import FILE, SECOND, Listing
from hpckit.transfer.remote import RemoteFiles
from hpckit.transfer.sources import Sources
from hpckit.transports import Transport

_LIBRARY = shell.Program(
    contents.LIBRARY,
    runtime.LOGIN,
    "transfer/code/snapshot.sh",
    "backends/files/in_place.sh",
    "backends/files/run_folder.sh",
)

_PIECE_BYTES = 32 << 20


class FilePiece(NamedTuple):
    start: int
    data: bytes
    total: int  # The whole file's size.


class RunFolder(AbstractContextManager["RunFolder"]):
    lacks = ""  # After a listing or a read: what may be missing, for a message.

    @abstractmethod
    def entries(self, name: str) -> Listing | None:
        """What a folder holds at its top, or else the file itself, under an empty name. Links are followed."""

    @abstractmethod
    def read(self, name: str, start: int, size: int) -> FilePiece | None:
        """A negative `start` counts from the end. None if there is no such file."""

    @abstractmethod
    def contents(self, jobs: Sequence[Job], patterns: Sequence[str]) -> Contents:
        """All that these jobs have. A folder that hpckit didn't make is searched only for the `patterns`."""

    @abstractmethod
    def download(self, files: Listing, to: Path) -> None:
        """Into an empty folder of hpckit's own."""

    @abstractmethod
    def download_code(self, submission: int, to: Path) -> bool:
        """The archives that transfer/code/snapshot.sh describes. False if any is gone."""

    @abstractmethod
    def annotate(self, line: str) -> str | None:
        """Add a line, if any, to the changes of the run's name, tags and note, and give all. None: it has no folder."""

    def read_whole(self, name: str) -> io.BytesIO | None:
        """None if there is no such file."""
        whole = io.BytesIO()
        while piece := self.read(name, whole.tell(), _PIECE_BYTES):
            if not whole.write(piece.data) or whole.tell() >= piece.total:
                whole.seek(0)
                return whole
        return None

    def read_calls(self) -> bytes:
        """The archive of a run of function calls. Nothing, if it is gone."""
        return whole.getvalue() if (whole := self.read_whole("run-dir/submissions/1/calls")) else b""

    def time_of(self, submission: Submission) -> float:
        """When it arrived, by the clock that dates the run's files."""
        found = self.entries(f"run-dir/submissions/{submission.number}/submission.json")
        return found[""].mtime_ns / SECOND if found else submission.created

    def __exit__(self, *exception: object) -> None:
        pass


class ShellRunFolder(RunFolder):
    def __init__(self, transport: Transport, record: Record) -> None:
        self._record = record
        self._remote = RemoteFiles(transport, record.profile.name, library=_LIBRARY)

    def entries(self, name: str) -> Listing | None:
        kind, records = self._look(f"list_entries {self._place(name)}", name)
        if kind == "missing":
            return None
        found = listing.parse(records) if kind == "folder" else {"": next(listing.records(records))}
        return {name: entry for name, entry in found.items() if not listing.is_partial(name)}

    def read(self, name: str, start: int, size: int) -> FilePiece | None:
        kind, data = self._look(f"read_file {self._place(name)} {start} {size}", name)
        if kind == "missing":
            return None
        begin, total = map(int, kind.split())
        return FilePiece(begin, data, total)

    def contents(self, jobs: Sequence[Job], patterns: Sequence[str]) -> Contents:
        record = self._record
        if not (reply := self._remote.ask(contents.request(record, jobs), f"list the files of run {record.id}")):
            raise self._gone()
        own = contents.parse(reply)
        return in_place.joined(own, in_place.read(self._remote, record, patterns)) if record.chdir else own

    def download(self, files: Listing, to: Path) -> None:
        engine.receive(self._remote, Sources(files), to, Options(), source_id=self._record.id).require_all_read()

    def download_code(self, submission: int, to: Path) -> bool:
        records = listing.records(self._ask(f"list_code {submission}", "read the code"))
        parts = {entry.path.rpartition("/")[2]: entry for entry in records if entry.kind == FILE}
        if parts:
            self.download(parts, to)
        return bool(parts)

    def annotate(self, line: str) -> str | None:
        reply = self._ask(f"annotate {shell.quote(line)}", "store the name, tags and note")
        return reply.decode(errors="replace") if reply else None

    def __exit__(self, *exception: object) -> None:
        self._remote.close()

    def _place(self, name: str) -> str:
        """Where a name counts from, and the rest of it."""
        top, _, below = name.partition("/")
        if top == "run-dir":
            return shell.join(["run", below])
        is_of_points = top == "points" and any(step.sweep for step in self._record.steps)
        return shell.join(["run" if is_of_points else "work", name])

    def _look(self, call: str, name: str) -> tuple[str, bytes]:
        if not (reply := self._ask(call, f"read {name or 'the folder'}")):
            raise self._gone()
        head, _, rest = reply.partition(b"\n")
        kind, _, freed = head.decode().partition(";")
        self.lacks = "the code that `clean --code` has freed" if freed else ""
        return kind, rest

    def _ask(self, call: str, doing: str) -> bytes:
        record = self._record
        work = chdir.expanded(record.chdir) if record.chdir else "''"
        setup = f"set_workdir {shell.path(record.profile.workdir)}\nenter_run {record.id} {work} || exit 0"
        return self._remote.ask(f"{setup}\n{call}", f"{doing} of run {record.id}")

    def _gone(self) -> HpckitError:
        has_started = any(job.attempt for job in self._record.jobs)
        lack = "is gone" if has_started else "is gone, or no job has started to make it"
        return HpckitError(f"the folder of run {self._record.id} {lack}: {self._record.dir}")
