"""Gets the user's attention: with a desktop notice, or else with the terminal's bell."""

import html
import os
import shutil
import subprocess
import sys
from collections.abc import Callable

from hpckit import feedback

_SECONDS = 10
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"
_TITLE = "hpckit"


def notifier() -> Callable[[str], None]:
    """Says now what it can't do, while the user is still there to read it."""
    command, lack = _desktop()
    if lack and sys.stderr.isatty():
        feedback.note(f"--notify rings the terminal's bell, since {lack}.")
    elif lack:
        fix = "notify.webhook in the job file needs neither"
        feedback.warn(f"--notify has no way to tell you: {lack}, and there is no terminal to ring\n  {fix}")

    def show(text: str) -> None:
        if command:
            try:
                quiet, words = subprocess.DEVNULL, command(feedback.harmless(text))
                subprocess.run(words, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_SECONDS, check=True)
                return
            except (OSError, subprocess.SubprocessError):
                feedback.warn("the desktop didn't take the notice")
        if sys.stderr.isatty():
            print("\a", end="", file=sys.stderr, flush=True)

    return show


def _desktop() -> tuple[Callable[[str], list[str]] | None, str]:
    """The command for a text, or why there is none."""
    if os.environ.get("SSH_CONNECTION"):
        return None, "this is an ssh session"
    if shutil.which("osascript"):
        return lambda text: ["osascript", "-e", _APPLESCRIPT, _TITLE, text], ""
    if os.name == "nt" or os.environ.get("WSL_DISTRO_NAME"):
        return None, "hpckit raises no notices on Windows"
    if not shutil.which("notify-send"):
        return None, "notify-send isn't installed"
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"))):
        return None, "there is no desktop"
    # notify-send reads backslash escapes in the text, and the desktop reads markup.
    return lambda text: ["notify-send", "--", _TITLE, html.escape(text, quote=False).replace("\\", "\\\\")], ""
