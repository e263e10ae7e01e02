"""Copies between the VM's disk and the bucket: inputs down, and the log and outputs up."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .bucket import PRECONDITION_FAILED, Bucket, BucketError

_THREADS = 16
_PIECE = 1 << 20
_NO_NAME = re.compile(r"[\r\n\ud800-\udfff]")  # No object's name can hold these.


def download(bucket: Bucket, address: str, path: Path) -> list[str]:
    """Bring an object, or else all below that address. Gives the latter's names."""
    if bucket.facts(address):
        bucket.download(address, path)
        return []
    # An object's name is any text. This passes over the marks of empty folders, and what would lead elsewhere.
    names = [name for name in bucket.names(address) if not {"", ".", ".."} & set(name.split("/"))]
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(lambda name: bucket.download(f"{address}/{name}", path / name), names))
    return names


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
    """Keeps a folder of the bucket like the files that were made or changed after `since`."""

    def __init__(self, bucket: Bucket, address: str, folder: Path, since: int) -> None:
        self._bucket, self._address, self._folder, self._since = bucket, address, folder, since
        self._sent = dict.fromkeys(bucket.names(address), 0)  # With the time of the version that was.

    def push(self, quiet_seconds: float = 0) -> list[str]:
        """Upload what has lain still for that long. Gives what couldn't be, and why."""
        files, horizon = dict(self._files()), time.time_ns() - quiet_seconds * 1e9
        due = {
            name: status
            for name, status in files.items()
            if self._since < status.st_ctime_ns != self._sent.get(name)
            and (not quiet_seconds or status.st_ctime_ns < horizon)
        }
        # The smallest first, since a preemption leaves little time.
        names = sorted(due, key=lambda name: due[name].st_size)
        with ThreadPoolExecutor(_THREADS) as pool:
            problems = [problem for problem in pool.map(lambda name: self._send(name, due[name]), names) if problem]
            # An old checkpoint goes only once all that is newer is safe.
            if not problems and all(self._is_safe(name, status) for name, status in files.items()):
                list(pool.map(self._remove, self._sent.keys() - files.keys()))
        return problems

    def _is_safe(self, name: str, status: os.stat_result) -> bool:
        return status.st_ctime_ns <= self._since or status.st_ctime_ns == self._sent.get(name)

    def _files(self) -> Iterator[tuple[str, os.stat_result]]:
        """A link counts as the file that it leads to, if that is in the folder. Inputs and venvs aren't."""
        for folder, folders, names in os.walk(self._folder):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for path in (Path(folder, name) for name in names):
                try:
                    status = path.stat()
                except OSError:
                    continue
                if stat.S_ISREG(status.st_mode) and (not path.is_symlink() or self._folder in path.resolve().parents):
                    yield str(path.relative_to(self._folder)), status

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
        self._sent[name] = status.st_ctime_ns
        return ""

    def _remove(self, name: str) -> None:
        self._bucket.remove(f"{self._address}/{name}")
        del self._sent[name]
