"""Brings a run's outputs to this machine."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpckit import backends, feedback
from hpckit.records import Job, Record
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.wording import show_names

HOME = Path("hpckit-out")
Folder = str | os.PathLike[str] | None


def fetch(record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Folder) -> Path:
    """For scripts, which can't be asked: any size comes, and a file that the user changed stays."""
    outcome = bring(record, jobs, globs, to, Options())
    if outcome.kept:
        feedback.warn(f"in {outcome.destination}, these hold your changes and were kept:{show_names(outcome.kept)}")
    folder = Path(outcome.destination).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def bring(record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Folder, options: Options) -> Outcome:
    folder = HOME / record.id if to is None else Path(to).expanduser()
    is_first = to is None and not HOME.exists()
    try:
        return backends.connect(record.profile).fetch(record, jobs, globs, folder, replace(options, protect=True))
    finally:
        if is_first:
            with suppress(OSError):  # Nothing came, or the disk is full.
                (HOME / ".gitignore").write_text("*\n")


def listed(record: Record, jobs: Sequence[Job], globs: Sequence[str]) -> dict[str, int]:
    """The outputs and their sizes: what would come to an empty folder."""
    with tempfile.TemporaryDirectory() as empty:
        return bring(record, jobs, globs, empty, Options(dry_run=True)).sent
