"""What every transport can do."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple, Protocol, TypeVar

Self = TypeVar("Self", bound="Transport")


class Reply(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


class Process(Protocol):
    """A running script. Its streams hold only what the script wrote, never a login's noise."""

    @property
    def stdin(self) -> IO[bytes]:
        """Buffered: flush it. Closing it sends end-of-file. A write may raise `OSError`."""

    @property
    def stdout(self) -> IO[bytes]:
        """Buffered, with `readline` and `read1`. It ends early if the connection is lost."""

    def wait(self) -> tuple[int, str]:
        """The exit status and stderr. Raises `UnreachableError` if the connection was lost."""

    def close(self) -> None:
        """Hang up without waiting."""


class Stream(Protocol):
    """The part of a socket that a tunnel needs."""

    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...
    def shutdown(self, how: int, /) -> None: ...
    def close(self) -> None: ...


class Transport(ABC):
    """A way to one machine. It connects on first use, and again after a lost connection."""

    @abstractmethod
    def start(self, script: str) -> Process:
        """Run a bash script in the environment that the user has after logging in."""

    @abstractmethod
    def open_port(self, host: str, port: int) -> Stream:
        """Connect from that machine to a TCP port. Raises `ConnectionError` if nothing listens."""

    @abstractmethod
    def terminal(self, script: str, *, x11: bool = False) -> int:
        """Run a bash script on this process's own terminal or streams, and give its exit status."""

    @abstractmethod
    def hop(self, host: str) -> Transport:
        """A transport to a machine behind this one, as the same user."""

    @abstractmethod
    def close(self) -> None: ...

    def warm_up(self) -> None:  # noqa: B027
        """Before the first use, start connecting in the background. Prompts and errors wait for that use."""

    def run(self, script: str, stdin: bytes | Callable[[IO[bytes]], None] = b"") -> Reply:
        """Run a script to its end. `stdin` is its input, or a function that writes it."""
        process = self.start(script)
        chunks: list[bytes] = []
        reader = threading.Thread(target=lambda: chunks.append(process.stdout.read()), daemon=True)
        reader.start()
        try:
            # A script that stops reading says why through its status.
            with suppress(ConnectionError):
                if isinstance(stdin, bytes):
                    process.stdin.write(stdin)
                else:
                    stdin(process.stdin)
                process.stdin.close()
            reader.join()
            status, stderr = process.wait()
        finally:
            process.close()
        return Reply(status, b"".join(chunks), stderr)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
