"""Writes files of this machine as a tar stream."""

import hashlib
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from hpckit.errors import HpckitError
from hpckit.transfer.listing import FILE, FOLDER, LINK, SECOND, FileEntry, encode

CHUNK = 256 * 1024
_BLOCK = 512
_TYPES = {FILE: b"0", LINK: b"2", FOLDER: b"5"}
_USTAR = struct.Struct("100s8s8s8s12s12s8sc100s8s247x")


class Writer:
    """`tarfile` would do, but it spends ten times as long on a header, and small files are mostly that."""

    def __init__(self, stream: IO[bytes], *, compress: bool) -> None:
        self._stream = stream
        self._gzip = zlib.compressobj(1, wbits=31) if compress else None

    def add(self, name: str, entry: FileEntry, seen: Callable[[bytes], object]) -> None:
        """Add a file, folder or link. `seen` is given each piece of a file's contents."""
        self._write(_header(name, entry))
        if entry.kind != FILE:
            return
        left = entry.size
        for chunk in read(entry.path, size=entry.size):
            self._write(chunk)
            seen(chunk)
            left -= len(chunk)
        if left:
            raise HpckitError(f"{entry.path} shrank while it was being sent", "try again")
        self._write(bytes(-entry.size % _BLOCK))

    def add_bytes(self, name: str, contents: bytes) -> None:
        self._write(_header(name, FileEntry(FILE, 0o600, len(contents), SECOND * SECOND, "", "")))
        self._write(contents + bytes(-len(contents) % _BLOCK))

    def finish(self) -> None:
        self._write(bytes(2 * _BLOCK))
        if self._gzip:
            self._stream.write(self._gzip.flush())

    def _write(self, data: bytes) -> None:
        if data := self._gzip.compress(data) if self._gzip else data:
            self._stream.write(data)


def read(path: str, *, start: int = 0, size: int = 2**63) -> Iterator[bytes]:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib is slow)
            if start:
                file.seek(start)
            while size and (chunk := file.read(min(size, CHUNK))):
                size -= len(chunk)
                yield chunk
    except OSError as error:
        raise HpckitError(f"can't read {path}: {error.strerror}") from None


def digest(path: str, algorithm: str = "sha256") -> str:
    state = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in read(path):
        state.update(chunk)
    return state.hexdigest()


def _header(name: str, entry: FileEntry) -> bytes:
    """A pax header, which has room for any name, any size, and times to the nanosecond."""
    seconds, fraction = divmod(max(entry.mtime_ns, 0), SECOND)
    path, link = encode(name), encode(entry.link)
    records = _pax_record(b"mtime=%d.%09d" % (seconds, fraction))
    if len(path) > 100:
        records += _pax_record(b"path=" + path)
    if len(link) > 100:
        records += _pax_record(b"linkpath=" + link)
    if entry.size >= 8**11:
        records += _pax_record(b"size=%d" % entry.size)
    return (
        _block(b"pax", b"x", 0o600, len(records), b"")
        + records
        + bytes(-len(records) % _BLOCK)
        + _block(path, _TYPES[entry.kind], entry.mode, entry.size % 8**11, link)
    )


def _pax_record(text: bytes) -> bytes:
    length = len(text) + 2
    length += len(str(length + len(str(length))))  # The count includes its own digits.
    return b"%d %s\n" % (length, text)


def _block(name: bytes, kind: bytes, mode: int, size: int, link: bytes) -> bytes:
    fields = (name[:100], b"%07o" % mode, b"0", b"0", b"%011o" % size, b"0")
    rest = (kind, link[:100], b"ustar\x0000")
    checksum = sum(b"".join(fields + rest)) + 8 * ord(" ")
    return _USTAR.pack(*fields, b"%06o\0 " % checksum, *rest)
