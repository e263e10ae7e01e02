"""Posts to a run's webhook. The other files here are sent as one script, for a Python that may be as old as 3.6."""

import re

from hpckit import shell

_PARTS = ("message", "causes", "outcome", "from_job")


def program() -> str:
    text = "".join(shell.source(f"runtime/webhook/{name}.py") for name in _PARTS)
    return re.sub(r"(?m)^from \.\w+ import .*\n", "", text)
