"""Notice the scheduler's warning that the job is about to end."""

import os
import signal
import time
from pathlib import Path

SAVED_AND_STOPPED = 85
"""The exit status that says: run me again, and I will go on from the checkpoint."""

_SECONDS_BETWEEN_LOOKS = 1.0  # The stop file is on a network file system, and steps can take milliseconds.


class Interruption:
    """From its making on, USR1, USR2 and TERM no longer kill the process but are noted."""

    def __init__(self) -> None:
        self._noted = False
        self._stop_file = os.environ.get("HPCKIT_STOP_FILE")
        self._next_look = 0.0
        for name in ("SIGUSR1", "SIGUSR2", "SIGTERM"):
            if number := getattr(signal, name, None):  # Windows has only TERM.
                signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self._noted = True

    def requested(self) -> bool:
        """Whether this rank has been warned. The others may not know yet."""
        if self._stop_file and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            if Path(self._stop_file).exists():
                self._noted = True
        return self._noted
