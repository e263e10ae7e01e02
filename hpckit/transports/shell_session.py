"""Many short scripts over one open stream: each costs one round trip, and no new login shell."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress

from hpckit import shell
from hpckit.errors import HpckitError, UnreachableError
from hpckit.transports import Process, Reply, Transport
from hpckit.transports.framing import encode

_LOOP = shell.Program("transports/shell_session.sh")


class ShellSession:
    def __init__(self, transport: Transport, library: str) -> None:
        """`library` runs once, and defines what the requests call."""
        self._transport = transport
        self._mark = os.urandom(16).hex().encode()
        self._script = f"{library}\n{_LOOP.text()}serve_requests {self._mark.decode()}"
        self._process: Process | None = None
        self._lock = threading.RLock()

    def open(self) -> None:
        """Start the shell ahead of the first request, which reports any trouble."""
        with self._lock, suppress(HpckitError):
            self._process = self._process or self._transport.start(self._script)

    def ask(self, script: str, *, public_until: bytes = b"", inline: bool = False) -> Reply:
        """Run a script that does no harm if it runs twice. shell_session.sh says what `inline` means.

        The debug log shows no output from `public_until` on, and so by default none at all.
        """
        with self._lock:
            if self._process:
                with suppress(UnreachableError):  # The stream may have died long ago.
                    return self.ask_once(script, public_until=public_until, inline=inline)
            return self.ask_once(script, public_until=public_until, inline=inline)

    def ask_once(self, script: str, *, public_until: bytes = b"", inline: bool = False) -> Reply:
        with self._lock:
            try:
                process = self._send(script, b"inline" * inline)
                log = process.log and process.log.part(script)
                reply = self._receive(process)
            except BaseException:  # Half a reply would be taken for the next one.
                self.close()
                raise
        if log:
            log.reply(reply, public_until)
        return reply

    @contextmanager
    def stream(self, script: str) -> Iterator[Process]:
        """Run a script that has the streams to itself. It ends the shell, so a later request starts another."""
        with self._lock, closing(self):
            process = self._send(script, b"last")
            with process.log.part(script) if process.log else nullcontext():
                yield process

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.close()

    def _send(self, script: str, flag: bytes = b"") -> Process:
        text = encode(script)
        process = self._process = self._process or self._transport.start(self._script)
        with suppress(ConnectionError):  # `wait` says why.
            process.stdin.write(b"%d %s\n%s" % (len(text), flag, text))
            process.stdin.flush()
        return process

    def _receive(self, process: Process) -> Reply:
        received, marks = bytearray(), 0
        while marks < 3:
            if not (chunk := process.stdout.read1(1 << 18)):
                status, stderr = process.wait()
                self.close()
                return Reply(status or 1, b"", stderr)
            received += chunk
            marks += received.count(self._mark, -len(chunk) - len(self._mark) + 1)
        # Between two requests, something that the login left running may have printed.
        _, output, ending, _ = received.split(self._mark)
        code, _, stderr = ending.decode(errors="replace").partition(" ")
        return Reply(int(code), bytes(output), stderr)


def error_text(reply: Reply) -> str:
    """What to tell the user of a script that failed."""
    text = reply.stderr.strip()
    if name := shell.unset_variable(text.rpartition("\n")[2]):
        return f"${name} is not set there after a login; check the paths in the profile and job file"
    return text or f"a command ended with status {reply.status}"
