"""Copies between the VM's disk and the bucket: inputs down, and the log and outputs up."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .bucket import PRECONDITION_FAILED, Bucket, BucketError

_THREADS = 16
_PIECE = 1 << 20
_NO_NAME = re.compile(r"[\r\n\ud800-\udfff]")  # No object's name can hold these.


def download(bucket: Bucket, address: str, path: Path) -> None:
    """Bring an object, or else all below that address."""
    if bucket.facts(address):
        bucket.download(address, path)
        return
    # An object's name is any text. This passes over the marks of empty folders, and what would lead elsewhere.
    names = [name for name in bucket.names(address) if not {"", ".", ".."} & set(name.split("/"))]
    assemble(bucket, [(name, "f", f"{address}/{name}") for name in names], path)


def assemble(bucket: Bucket, entries: Iterable[tuple[str, str, str]], folder: Path) -> None:
    """Make each entry from its name, its kind (f, d or l), and a file's address or a link's target."""

    def make(entry: tuple[str, str, str]) -> None:
        name, kind, source = entry
        (folder / name if kind == "d" else (folder / name).parent).mkdir(parents=True, exist_ok=True)
        if kind == "f":
            bucket.download(source, folder / name)
        elif kind == "l":
            (folder / name).symlink_to(source)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(make, entries))


def survey(folder: Path) -> dict[str, str]:
    """For each file, a word that changes with it."""
    return {name: _stamp(status) for name, status in _files(folder)}


class Log:
    """Appends what a file gains to one object, which may hold the log of earlier attempts."""

    def __init__(self, bucket: Bucket, address: str, path: Path, earlier_size: int) -> None:
        self._bucket, self._address, self._path, self._earlier = bucket, address, path, earlier_size
        self._facts = bucket.facts(address) or bucket.write(address, b"")

    @property
    def size(self) -> int:
        return int(self._facts["size"])

    def push(self) -> None:
        end, piece = self._path.stat().st_size, f"{self._address}.part"
        while (start := self.size - self._earlier) < end:
            with self._path.open("rb") as file:
                file.seek(start)
                self._bucket.write(piece, file.read(64 * _PIECE))
            try:
                self._facts = self._bucket.append(self._address, self._facts["generation"], piece)
            except BucketError as error:
                if error.status != PRECONDITION_FAILED:  # An earlier try went through, and its reply was lost.
                    raise
                if not (facts := self._bucket.facts(self._address)):
                    raise BucketError(f"{self._address} is gone") from None
                self._facts = facts
            self._bucket.remove(piece)


class _ChangedError(Exception):
    """The job wrote to a file while it was being uploaded."""


class Outputs:
    """Keeps a folder of the bucket like the files that were made or changed since the survey `before`."""

    def __init__(self, bucket: Bucket, address: str, folder: Path, before: dict[str, str]) -> None:
        self._bucket, self._address, self._folder = bucket, address, folder
        self._safe, self._stored = dict(before), set(bucket.names(address))

    def push(self, quiet_seconds: float = 0) -> list[str]:
        """Upload what has lain still for that long. Gives what couldn't be, and why."""
        files = dict(_files(self._folder))
        changed = [name for name, status in files.items() if _stamp(status) != self._safe.get(name)]
        due = [name for name in changed if not quiet_seconds or time.time() - files[name].st_ctime > quiet_seconds]
        due.sort(key=lambda name: files[name].st_size)  # A preemption leaves little time.
        with ThreadPoolExecutor(_THREADS) as pool:
            problems = [problem for problem in pool.map(lambda name: self._send(name, files[name]), due) if problem]
            # An old checkpoint goes only once all that is newer is safe.
            if not problems and len(due) == len(changed):
                list(pool.map(self._remove, self._stored - files.keys()))
        return problems

    def _send(self, name: str, status: os.stat_result) -> str:
        def chunks() -> Iterator[bytes]:
            left = status.st_size
            with (self._folder / name).open("rb") as file:
                while left:
                    chunk = file.read(min(left, _PIECE))
                    # Checked before the last byte leaves, so that half a checkpoint never replaces a whole one.
                    if not chunk or os.fstat(file.fileno()).st_mtime_ns != status.st_mtime_ns:
                        raise _ChangedError("it changed meanwhile")
                    left -= len(chunk)
                    yield chunk

        if _NO_NAME.search(name):
            return f"{name!a}: a bucket takes no such name"
        try:
            self._bucket.upload(f"{self._address}/{name}", chunks, status.st_size)
        except (_ChangedError, BucketError, OSError) as error:
            return f"{name}: {error}"
        self._safe[name] = _stamp(status)
        self._stored.add(name)
        return ""

    def _remove(self, name: str) -> None:
        self._safe.pop(name, None)
        with suppress(BucketError):  # Then the bucket holds a file too many, which is no reason to fail.
            self._bucket.remove(f"{self._address}/{name}")
            self._stored.remove(name)


def _files(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    """A link counts as the file that it leads to, if that is in the folder. Inputs aren't."""
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(folder, name) for name in names):
            try:
                status = path.stat()
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode) and (not path.is_symlink() or top in path.resolve().parents):
                yield str(path.relative_to(top)), status


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
