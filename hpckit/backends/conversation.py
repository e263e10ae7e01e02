"""Many short scripts over one open stream: each costs one round trip, and no new login shell."""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from hpckit.errors import UnreachableError
from hpckit.transports import Process, Reply, Transport

_LOOP = """
while IFS= read -r -d '' request; do
  {{ said=$( (eval "$request") 2>&1 >&8 </dev/null 8>&-); }} 8>&1
  printf '{mark}%d %s{mark}' $? "$said"
done
"""


class Conversation:
    def __init__(self, transport: Transport, library: str) -> None:
        """`library` runs once, and defines what the requests call."""
        self._transport = transport
        self._mark = os.urandom(16).hex().encode()
        self._script = library + _LOOP.format(mark=self._mark.decode())
        self._process: Process | None = None
        self._lock = threading.Lock()

    def ask(self, script: str) -> Reply:
        """Run a script that does no harm if it runs twice."""
        with self._lock:
            if self._process:
                with suppress(UnreachableError):  # The stream may have died long ago.
                    return self._exchange(self._process, script)
            self._process = self._transport.start(self._script)
            return self._exchange(self._process, script)

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def _exchange(self, process: Process, script: str) -> Reply:
        try:
            with suppress(ConnectionError):
                process.stdin.write(script.encode() + b"\0")
                process.stdin.flush()
            received = bytearray()
            while not (received.endswith(self._mark) and received.count(self._mark) == 2):
                if not (chunk := process.stdout.read1(1 << 20)):  # type: ignore[attr-defined]
                    status, said = process.wait()
                    self.close()
                    return Reply(status or 1, b"", said)
                received += chunk
        except BaseException:  # Half a reply would be taken for the next one.
            self.close()
            raise
        output, ending, _ = bytes(received).split(self._mark)
        code, _, said = ending.decode(errors="replace").partition(" ")
        return Reply(int(code), output, said)


def said(reply: Reply) -> str:
    """A failed script's own words."""
    text = reply.stderr.strip()
    if text.endswith(": is not set"):  # From `shell.path`.
        return f"${text.split(': ')[-2]} is not set there after a login; check the paths in the profile and job file"
    return text or f"a command ended with status {reply.status}"
