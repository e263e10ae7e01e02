"""The log of requests and replies that HPCKIT_DEBUG turns on.

Requests hold no secrets, but input and output may. Those go by size, unless the caller vouches for the output.
"""

import itertools
import logging
import re
import time
from contextlib import AbstractContextManager
from functools import cache

from hpckit import feedback, folders
from hpckit.transports.base import Reply

_MOST_LINES, _MOST_COLUMNS = 40, 400
# What users may have written into a profile or job file: a login in a URL or a proxy's address, or TOKEN=value.
_CREDENTIALS = re.compile(
    r"""(?i)(://|proxy=)\S{0,999}(?=@)|((?:token|secret|password|key)=)(?:'[^'\n]*'|"[^"\n]*"|[^\s&])+"""
)
_numbers = itertools.count(1)

_logger = logging.getLogger("hpckit")
_logger.setLevel(logging.DEBUG)
if not _logger.hasHandlers():  # Otherwise the program has chosen where its logs go.
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d hpckit %(message)s", "%H:%M:%S"))
    _logger.addHandler(_handler)


class Exchange(AbstractContextManager["Exchange"]):
    """A request, logged as this is made, and its reply. One number marks both."""

    def __init__(self, host: str, request: str, number: str = "") -> None:
        self._host, self._number = host, number or f"#{next(_numbers)}"
        self._parts = itertools.count(1)
        for text, name in _sources():
            request = request.replace(text, f"[{name}]\n")
        self._log(">", request)
        self._began = time.monotonic()

    def part(self, request: str) -> "Exchange":
        """A request to the shell that this one started."""
        return Exchange(self._host, request, f"{self._number}.{next(self._parts)}")

    def reply(self, reply: Reply, public_until: bytes) -> None:
        public = reply.stdout[: reply.stdout.find(public_until)] if public_until in reply.stdout else reply.stdout
        shown = public.decode(errors="replace") + (reply.stderr if reply.status else "")
        self.close(f"status {reply.status}, {len(reply.stdout)} bytes received\n{shown}")

    def close(self, outcome: str) -> None:
        self._log("<", f"{time.monotonic() - self._began:.3f} s, {outcome}")

    def __exit__(self, *exception: object) -> None:
        self.close("ended")

    def _log(self, direction: str, text: str) -> None:
        masked = _CREDENTIALS.sub(r"\1\2***", text.replace("\0", "\n"))
        lines = [line for line in feedback.harmless(masked).split("\n") if line.strip()]
        if (surplus := len(lines) - _MOST_LINES) > 0:
            lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = [f"[{surplus} more lines]"]
        body = "\n    ".join(line if len(line) <= _MOST_COLUMNS else f"{line[:_MOST_COLUMNS]}[...]" for line in lines)
        _logger.debug("%s %s %s %s", self._number, feedback.harmless(self._host), direction, body)


@cache
def _sources() -> list[tuple[str, str]]:
    """The text and name of each of hpckit's shell files: as it is, and inside one or two quoted arguments."""
    found = []
    for path in folders.PACKAGE.rglob("*.sh"):
        text = path.read_text(encoding="utf-8")
        for _ in range(3):
            found.append((text, path.relative_to(folders.PACKAGE).as_posix()))
            text = text.replace("'", "'\\''")
    return found
