"""A conversation with the cluster's end of a transfer. One remote command serves as long as it can."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import cast

from hpckit import shell
from hpckit.errors import HpckitError, InputError
from hpckit.transfer import listing
from hpckit.transfer.wording import show_name
from hpckit.transports.base import Process, Transport

FULL = re.compile(r"No space left|uota exceeded|Wrote only|File too large")


class Remote:
    def __init__(self, transport: Transport, name: str, *, library: str = "") -> None:
        """`name` is for messages, and tells machines apart. `library` is shell that requests may call."""
        self.name = name
        self._transport = transport
        self._script = shell.source("transfer/listing.sh", "transfer/remote.sh") + library + "\nserve"
        self._process: Process | None = None

    def ask(self, request: str, doing: str) -> bytes:
        """Run shell that reads no input, and give its output. `doing` completes "can't ..."."""
        mark = os.urandom(8).hex()
        process = self._post(f"{{ {request}\n}} </dev/null && printf {mark}")
        reply = bytearray()
        while not reply.endswith(mark.encode()):
            chunk = cast(io.BufferedReader, process.stdout).read1(2**18)
            if not chunk:
                raise self.failure(doing, self.finish(process)[1])
            reply += chunk
        return bytes(reply[: -len(mark)])

    @contextmanager
    def stream(self, request: str) -> Iterator[Process]:
        """Run shell that has the streams to itself, as the last request of its remote command."""
        try:
            yield self._post(f"{request}\nexit")
        finally:
            self.close()

    def finish(self, process: Process) -> tuple[int, str]:
        with suppress(ConnectionError):
            process.stdin.close()
        while process.stdout.read(2**18):
            pass
        try:
            return process.wait()
        finally:
            self.close()

    def digests(self, paths: Sequence[str]) -> list[str]:
        if not paths:
            return []
        lines = self.ask(f"digests {shell.join(paths)}", "compute checksums").split(b"\n")[:-1]
        if len(lines) != len(paths):
            raise self.failure("compute checksums", "the reply is incomplete")
        # A backslash starts the line of a name that had to be escaped.
        return [listing.decode(line.lstrip(b"\\")[:64]) for line in lines]

    def failure(self, doing: str, stderr: str) -> HpckitError:
        if unset := re.search(r"(\w+): is not set", stderr):
            return InputError(f"${unset[1]} is not set on {self.name}", "check its spelling")
        lines = [re.sub(r"^\S+: line \d+: ", "", line) for line in stderr.strip().splitlines()]
        said = "\n  ".join(map(show_name, lines[:5]))
        if FULL.search(stderr):
            return HpckitError(
                f"can't {doing} on {self.name}: the disk or your quota is full\n  {said}",
                "free some space there (`hpckit clean` can) and try again; the files there are intact",
            )
        return HpckitError(f"can't {doing} on {self.name}: {said or 'the command was ended'}")

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def __enter__(self) -> Remote:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _post(self, request: str) -> Process:
        if "\0" in request:
            raise InputError("a path can't hold a NUL character")
        process = self._process = self._process or self._transport.start(self._script)
        text = listing.encode(request)
        with suppress(ConnectionError):  # `finish` says why.
            process.stdin.write(b"%d\n%s" % (len(text), text))
            process.stdin.flush()
        return process
