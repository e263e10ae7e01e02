"""Brings a run's outputs to this machine."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hpckit import addresses, backends, feedback, shell
from hpckit.backends import storage
from hpckit.config import clusters
from hpckit.errors import InputError
from hpckit.formatting import show_names
from hpckit.records import Record
from hpckit.runs.selection import Selection
from hpckit.transfer import engine, sources
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.listing import FOLDER
from hpckit.transfer.target import UrlPlace

_DEFAULT_FOLDER = Path("hpckit-out")
Folder = str | os.PathLike[str] | None


def fetch(selection: Selection, globs: Sequence[str], to: Folder) -> Path | str:
    """For scripts, which can't be asked: any size comes, and a file that the user changed stays."""
    if not isinstance(os.fspath(to) if isinstance(to, os.PathLike) else to, str | None):
        raise InputError(f"to: expected a folder or an address, not {type(to).__name__}", "pass a str or a Path")
    outcome = download(selection, globs, to, Options())
    if outcome.kept:
        feedback.warn(f"in {outcome.destination}, these hold your changes and were kept:{show_names(outcome.kept)}")
    outcome.require_all_read()
    if to is not None and addresses.scheme(to):
        return outcome.destination
    folder = Path(outcome.destination).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def download(selection: Selection, globs: Sequence[str], to: Folder, options: Options) -> Outcome:
    record = selection.record
    for glob in globs:
        addresses.refuse_url(glob, "a pattern for the run's files; --to says where they go")
    with _destination(record, to, record.id) as place:
        return backends.connect(record.profile).fetch(
            record, selection.jobs, globs, place, replace(options, protect=True)
        )


def download_code(selection: Selection, globs: Sequence[str], to: Folder, options: Options) -> Outcome:
    """The code as it was shipped."""
    from hpckit.runs import stored_code
    from hpckit.transfer.local_copy import LocalCopy

    record, submission = selection.record, stored_code.submission_of(selection)
    is_only = all(each.code == submission.code for each in record.submissions)
    name = f"{record.id}-code" + ("" if is_only else f"-{submission.code[:10]}")
    with _destination(record, to, name) as place, stored_code.files(record, submission) as files:
        if globs:
            rules = sources.rules(globs)
            chosen = [name for name, e in files.items() if rules.covers(name, e.kind == FOLDER)]
            if not (files := sources.with_folders(chosen, files)):
                raise InputError(f"nothing in the code of run {record.id} matches {' '.join(globs)}")
        # The archives' times are whole seconds, and so don't tell an edit from its original.
        options = replace(options, protect=True, doubtful=files.keys())
        return engine.receive_from(LocalCopy, sources.Sources(files), place, options, source_id=name)


@contextmanager
def _destination(record: Record, to: Folder, default: str) -> Iterator[Path | UrlPlace]:
    if to is not None and addresses.scheme(to):
        with storage.connect(os.fspath(to), "a folder on this machine") as service:
            yield service.place(os.fspath(to))
        return
    if isinstance(to, str):  # A `Path` has lost the ./ that would tell.
        _refuse_cluster(to, record.profile.name)
    is_first = to is None and not _DEFAULT_FOLDER.exists()
    try:
        yield _DEFAULT_FOLDER / default if to is None else Path(to).expanduser()
    finally:
        if is_first:
            with suppress(OSError):  # Nothing came, or the disk is full.
                (_DEFAULT_FOLDER / ".gitignore").write_text("*\n")


def _refuse_cluster(to: str, own: str) -> None:
    name, colon, _ = to.partition(":")
    if colon and not Path(to).drive and (name == own or name in clusters.available()):
        raise InputError(
            f"fetch doesn't copy to a cluster, and {name} is one",
            f"fetch to a folder here, then: hpckit sync FOLDER/ {shell.quote(to)}; a folder of that name is ./{to}",
        )


def list_outputs(selection: Selection, globs: Sequence[str], *, code: bool = False) -> Outcome:
    """What would come to an empty folder."""
    with tempfile.TemporaryDirectory() as empty:
        return (download_code if code else download)(selection, globs, empty, Options(dry_run=True))
