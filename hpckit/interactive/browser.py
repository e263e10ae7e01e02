"""Hands a local address that holds a secret to the user's browser."""

import html
import http.client
import os
import sys
import time
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from hpckit import threads
from hpckit.errors import HpckitError
from hpckit.interactive.tunnel import LOOPBACK

_START_TIMEOUT_SECONDS = 120


def await_answer(port: int, path: str, headers: dict[str, str], check: Callable[[], object]) -> None:
    """Wait until the server really answers. `check` raises if it never will."""
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        connection = http.client.HTTPConnection(LOOPBACK, port, timeout=30)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", path, headers=headers)
            if connection.getresponse().status == 200:
                return
        check()
        time.sleep(0.2)
    raise HpckitError(f"the server didn't answer in {_START_TIMEOUT_SECONDS} s")


def show(address: str, private: Path) -> None:
    """The browser is given a page in the `private` folder, since all users can read its command line."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return  # A text browser would take over the terminal.
    page, target = private / "open.html", html.escape(address)
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={target}"><a href="{target}">Open</a>')
    threads.start(webbrowser.open, page.as_uri())  # It may block.
