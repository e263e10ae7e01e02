"""Reads a tar stream one member at a time, in constant memory.

`tarfile` would do, but it parses every field of a header, which takes longer than writing a small file.
"""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import IO

from hpckit.transfer.listing import decode
from hpckit.transfer.tar_writer import CHUNK

_BLOCK = 512
_END = bytes(_BLOCK)
_FILES, _WITHOUT_CONTENTS = b"0\x007", b"123456"  # Types of members.
_LONG_NAME, _PAX = b"Lx"


class BrokenStream(Exception):
    """The archive ended early, or is none."""


def files(stream: IO[bytes]) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each plain file's name and contents, which can be read until the next one is asked for. Gzip is detected."""
    source = _Unpacked(stream)
    extended: dict[bytes, bytes] = {}  # What earlier headers say of the next member.
    while (header := source.take(_BLOCK)) != _END:
        if _number(header[148:156], 8) != sum(header) - sum(header[148:156]) + 8 * ord(" "):
            raise BrokenStream("a header is damaged")
        kind, size = header[156], _number(header[124:136], 8)
        if kind in b"LKxg":
            if size > 16 * CHUNK:
                raise BrokenStream("a header is too long")
            text = source.take(size + -size % _BLOCK)[:size]
            if kind == _LONG_NAME:
                extended[b"path"] = text.partition(b"\0")[0]
            elif kind == _PAX:
                extended.update(_pax_records(text))
            continue
        if b"size" in extended:
            size = _number(extended[b"size"], 10)
        size = 0 if kind in _WITHOUT_CONTENTS else size
        end = source.position + size + -size % _BLOCK
        if kind in _FILES:
            yield decode(extended.get(b"path") or _name(header)), read_exactly(source, size)
        extended.clear()
        while source.position < end:
            source.take(min(end - source.position, CHUNK))
    source.take(1)  # A whole archive ends with two such blocks.


def read_exactly(stream: "IO[bytes] | _Unpacked", size: int) -> Iterator[bytes]:
    while size:
        wanted = min(size, CHUNK)
        chunk = stream.read(wanted)
        yield chunk
        if len(chunk) < wanted:
            raise BrokenStream("unexpected end of data")
        size -= wanted


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    # GNU's format has other fields where that of POSIX has the start of a long name.
    if header[345] and header[257:263] == b"ustar\0":
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def _number(field: bytes, base: int) -> int:
    if field.startswith(b"\x80"):  # GNU's way to write 8 GiB or more.
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip() or b"0"
    try:
        if digits.isdigit():
            return int(digits, base)
    except ValueError:
        pass
    raise BrokenStream("a header is damaged")


def _pax_records(text: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each is "LENGTH KEY=VALUE" and a newline. Only the name and the size matter here."""
    start = 0
    while start < len(text):
        digits = text[start : start + 20].partition(b" ")[0]
        end = start + _number(digits, 10)
        if not start + len(digits) + 1 < end <= len(text):
            raise BrokenStream("a header is damaged")
        key, _, value = text[start + len(digits) + 1 : end - 1].partition(b"=")
        if key in (b"path", b"size"):
            yield key, value
        start = end


class _Unpacked:
    """The archive's bytes, whether or not they come compressed."""

    def __init__(self, stream: IO[bytes]) -> None:
        buffered = io.BufferedReader(_Raw(stream), CHUNK)
        if buffered.peek(1)[:1] == b"\x1f":
            buffered = io.BufferedReader(_Raw(gzip.GzipFile(fileobj=buffered, mode="rb")), CHUNK)
        self._read = buffered.read
        self.position = 0

    def read(self, size: int) -> bytes:
        try:
            data = self._read(size)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise BrokenStream(str(error)) from None
        self.position += len(data)
        return data

    def take(self, size: int) -> bytes:
        if len(data := self.read(size)) < size:
            raise BrokenStream("unexpected end of data")
        return data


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
