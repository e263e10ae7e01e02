"""Small facts that the laptop keeps between commands. Losing one costs time or a question, never data."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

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
    draft = path.with_name(f".{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_text(json.dumps({"version": VERSION, "facts": facts}))
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
