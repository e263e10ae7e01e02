"""Find and end a cluster's processes, through /proc."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

MEMBER = "TESTCLUSTER_MEMBER"


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on; none for a process that has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []
    return [] if fields[:1] == ["Z"] else fields


def identity(pid: int) -> str | None:
    """Tells a process from a later one with the same id. None once it has ended."""
    return f"{pid} {fields[19]}" if (fields := _stat(pid)) else None


def _parents() -> dict[int, int]:
    pids = (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit())
    return {pid: int(fields[1]) for pid in pids if (fields := _stat(pid))}


def descendants(roots: Iterable[int]) -> set[int]:
    parents = _parents()
    found: set[int] = set()
    generation = set(roots)
    while generation:
        generation = {pid for pid, parent in parents.items() if parent in generation} - found
        found |= generation
    return found


def members(folder: Path) -> set[int]:
    """The processes whose environment says that they belong to the cluster in `folder`."""
    mark = os.fsencode(f"{MEMBER}={folder}")
    found = set()
    for pid in _parents():
        with suppress(OSError):
            if mark in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                found.add(pid)
    return found


def send(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def end(pid: int, grace_seconds: float = 60) -> None:
    """Ask one process to end, kill it after the grace period, and return when it has."""
    before = identity(pid)
    deadline = time.monotonic() + grace_seconds
    send([pid], signal.SIGTERM)
    while before and identity(pid) == before:
        if time.monotonic() > deadline:
            send([pid], signal.SIGKILL)
        time.sleep(0.02)
