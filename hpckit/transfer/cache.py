"""Small facts that the laptop keeps between commands. Losing one costs time or a question, never data."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpckit import atomic
from hpckit.transfer.listing import nul_list

VERSION = 1


def key(*parts: str) -> str:
    return hashlib.sha256(nul_list(parts)).hexdigest()[:20]


def load(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        if stored["version"] == VERSION:
            return dict(stored["facts"])
    return {}


def save(path: Path, facts: dict[str, Any]) -> None:
    with suppress(OSError):
        atomic.write(path, json.dumps({"version": VERSION, "facts": facts}).encode())
