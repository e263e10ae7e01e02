"""How a script travels to bash, and how its own output is told from a login's noise.

The command line holds only a reader. The script follows on stdin, and then the script's own input.
Marks on both streams say where the script began, and a last one on stderr carries its exit status.
"""

from __future__ import annotations

import io
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Protocol

from hpckit.errors import HpckitError, InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

# Start-up files get no stdin, or one that reads from it would eat the script. It waits on descriptor 9.
_READER = 'IFS= read -r -d "" -u 9 _hpckit && eval "$_hpckit"'
_BASH = 'exec bash {} "$0" 9<&0 </dev/null'
LOCAL_COMMAND = ("sh", "-c", _BASH.format("-c"), _READER)
# The login shell parses this. With no backslash, `!` or newline, csh and fish read it as sh does.
REMOTE_COMMAND = f"exec sh -c '{_BASH.format('-lc')}' '{_READER}'"

# `read -N` takes whole blocks where `-n` takes a byte at a time, but macOS's bash has only the latter.
# Both fail on a script that was cut short, so half a script never runs.
_PRELUDE = """\
set +eu; exec <&9 9<&-
_hpckit=-n; ((BASH_VERSINFO < 5)) || _hpckit=-N
LC_ALL=C IFS= read -r -d '' $_hpckit {size} _hpckit || exit
printf {mark}; printf {mark} >&2
(eval "unset _hpckit; $_hpckit")
printf '{mark} %d.' $? >&2
exec >/dev/null 2>&1
"""
_CHUNK = 1 << 18
_STDERR_KEPT = 1 << 20


class Wire(Protocol):
    """The raw streams of one command. A read gives `b""` at the end, however that came."""

    def recv(self, size: int, /) -> bytes: ...
    def recv_stderr(self, size: int, /) -> bytes: ...

    def sendall(self, data: bytes, /) -> None:
        """Raises `ConnectionError` once nobody listens."""

    def send_eof(self) -> None: ...

    def close(self) -> None:
        """Hang up, and wake any thread that waits on the streams."""

    def failure(self, *, began: bool) -> HpckitError | None:
        """Wait for the command's end, and say what went wrong with the way there, if anything."""


def encode(script: str) -> bytes:
    if "\0" in script:
        raise InputError("a shell script can't hold a NUL character")
    return script.encode("utf-8", "surrogateescape") + b"\n"


class Script:
    """A `Process` on a wire that runs one of the commands above."""

    def __init__(self, wire: Wire, text: bytes, relay: Callable[[bytes], None] | None = None) -> None:
        """`relay` is given the script's stderr as it comes, and `wait` then returns none."""
        mark = f"@hpckit:{os.urandom(8).hex()}"
        self._wire, self._mark = wire, mark.encode()
        self._stderr, self._relay = bytearray(), relay
        self.stdin: IO[bytes] = _Buffer(_Input(wire), _CHUNK)
        self.stdout: IO[bytes] = io.BufferedReader(_Output(wire, self._mark), _CHUNK)
        self._collector = threading.Thread(target=self._collect_stderr, daemon=True)
        self._collector.start()
        with suppress(ConnectionError):  # `wait` says why.
            wire.sendall(_PRELUDE.format(size=len(text), mark=mark).encode() + b"\0" + text)

    def wait(self) -> tuple[int, str]:
        self._collector.join()
        noise, began, rest = self._stderr.partition(self._mark)
        own, _, last = rest.partition(self._mark)
        ending = re.match(rb" (\d+)\.", last)
        said = (rest if began else noise).decode(errors="replace")
        if error := self._wire.failure(began=bool(began)):
            raise error
        if ending:
            return int(ending[1]), own.decode(errors="replace")
        if began:
            return 137, said  # The connection held, so the shell around the script was killed.
        raise HpckitError(
            "the shell ended before it ran hpckit's command" + (f": {said.strip()[-500:]}" if said else ""),
            "the machine needs bash, and its start-up files (~/.bash_profile, ~/.bashrc) may "
            "`exit` or `exec` only in an interactive shell",
        )

    def close(self) -> None:
        self._wire.close()

    def _collect_stderr(self) -> None:
        while chunk := self._wire.recv_stderr(_CHUNK):
            self._stderr += chunk
            if self._relay and self._mark in self._stderr:
                start = self._stderr.index(self._mark) + len(self._mark)
                # Keep back whatever may yet turn out to be the closing mark.
                end = self._stderr.find(self._mark[:1], start)
                while end >= 0 and not self._mark.startswith(self._stderr[end : end + len(self._mark)]):
                    end = self._stderr.find(self._mark[:1], end + 1)
                own = slice(start, None if end < 0 else end)
                with suppress(OSError):
                    self._relay(bytes(self._stderr[own]))
                del self._stderr[own]
            elif len(self._stderr) > 2 * _STDERR_KEPT:
                start = self._stderr.find(self._mark)
                del self._stderr[0 if start < 0 else start + len(self._mark) : -_STDERR_KEPT]


class _Output(io.RawIOBase):
    def __init__(self, wire: Wire, mark: bytes) -> None:
        self._wire, self._mark = wire, mark
        self._began = False
        self._early = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        while not self._began:
            chunk = self._wire.recv(_CHUNK)
            if not chunk:
                return 0
            noise, mark, rest = (self._early + chunk).partition(self._mark)
            self._began = bool(mark)
            self._early = rest if mark else noise[-len(self._mark) :]
        view = memoryview(buffer)
        data, self._early = self._early[: len(view)], self._early[len(view) :]
        data = data or self._wire.recv(len(view))
        view[: len(data)] = data
        return len(data)


class _Input(io.RawIOBase):
    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    def writable(self) -> bool:
        return True

    def write(self, data: ReadableBuffer) -> int:
        piece = bytes(memoryview(data).cast("B")[:_CHUNK])
        self._wire.sendall(piece)
        return len(piece)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._wire.send_eof()


class _Buffer(io.BufferedWriter):
    def __del__(self) -> None:
        with suppress(OSError):  # What a broken connection left unsent is no news by now.
            self.close()
