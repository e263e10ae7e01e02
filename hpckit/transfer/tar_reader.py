"""Reads a tar stream one member at a time, in constant memory."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, cast

from hpckit.transfer.tar_writer import CHUNK


class BrokenStream(Exception):
    """The archive ended early, or is none."""


def members(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """Each member with its contents, which can be read until the next one is asked for. Gzip is detected."""
    source = _Forward(stream)
    try:
        tar = tarfile.TarFile(fileobj=cast(IO[bytes], source), encoding="utf-8")
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            yield member, read_exactly(source, member.size if member.isreg() else 0)
    except tarfile.TarError as error:
        raise BrokenStream(str(error)) from None
    # tarfile takes a stream that stops between two members for a whole one.
    if not source.read(1):
        raise BrokenStream("unexpected end of data")


def read_exactly(stream: "IO[bytes] | _Forward", size: int) -> Iterator[bytes]:
    while size:
        wanted = min(size, CHUNK)
        chunk = stream.read(wanted)
        yield chunk
        if len(chunk) < wanted:
            raise BrokenStream("unexpected end of data")
        size -= wanted


class _Forward:
    """Lets `tarfile` treat a stream as a file. Its own stream mode copies its buffer on every read."""

    def __init__(self, stream: IO[bytes]) -> None:
        buffered = io.BufferedReader(_Raw(stream), CHUNK)
        if buffered.peek(1)[:1] == b"\x1f":
            buffered = io.BufferedReader(_Raw(gzip.GzipFile(fileobj=buffered, mode="rb")), CHUNK)
        self._read = buffered.read
        self._position = 0

    def read(self, size: int) -> bytes:
        if size > 16 * CHUNK:
            raise BrokenStream("a header is too long")
        try:
            data = self._read(size)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise BrokenStream(str(error)) from None
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise BrokenStream("a member has a negative size")
        for _ in read_exactly(self, position - self._position):
            pass


class _Raw(io.RawIOBase):
    def __init__(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = b"" if self._ended else self._read(len(buffer))
        self._ended = not data  # Whatever a broken connection delivers after that may follow a gap.
        buffer[: len(data)] = data
        return len(data)
