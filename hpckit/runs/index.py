"""This machine's list of runs, in SQLite. The cluster holds the truth, and can rebuild it."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from hpckit import folders
from hpckit.errors import HpckitError, InputError
from hpckit.records import Job, Record
from hpckit.states import State

FORMAT = 1

_TABLES = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, name TEXT, created REAL, address TEXT, profile TEXT, run TEXT,
        submissions TEXT, revision INTEGER, dir TEXT, settled INTEGER, active INTEGER, jobs TEXT,
        scheduler_ids TEXT, checked REAL)""",
    "CREATE INDEX by_age ON runs (created)",
    "CREATE INDEX by_name ON runs (name, created)",
    "CREATE INDEX by_activity ON runs (active)",
    "CREATE INDEX by_address ON runs (address, id)",
    f"PRAGMA user_version = {FORMAT}",
)
_COLUMNS = "run, submissions, profile, dir, settled, jobs, checked"


def put(*records: Record) -> None:
    with _transaction(write=True) as db:
        db.executemany(
            "INSERT OR REPLACE INTO runs VALUES (:id, :name, :created, :address, :profile, :run, :submissions,"
            " :revision, :dir, :settled, :active, :jobs, :scheduler_ids, :checked)",
            (_identity(record) | _progress(record) for record in records),
        )


def update(changed: Sequence[Record], unchanged: Sequence[Record] = ()) -> None:
    """Store what a poll found, unless the run was resumed or removed meanwhile."""
    with _transaction(write=True) as db:
        db.executemany(
            "UPDATE runs SET submissions = :submissions, revision = :revision, dir = :dir, settled = :settled,"
            " active = :active, jobs = :jobs, scheduler_ids = :scheduler_ids, checked = :checked"
            " WHERE id = :id AND revision <= :revision",
            map(_progress, changed),
        )
        db.executemany("UPDATE runs SET checked = ? WHERE id = ?", ((r.checked, r.id) for r in unchanged))


def remove(*run_ids: str) -> None:
    with _transaction(write=True) as db:
        db.executemany("DELETE FROM runs WHERE id = ?", ((run_id,) for run_id in run_ids))


def select(condition: str = "1", *values: object, limit: int = -1) -> list[Record]:
    """The runs for which an SQL condition holds, the newest first."""
    with _transaction() as db:
        query = f"SELECT {_COLUMNS} FROM runs WHERE {condition} ORDER BY created DESC LIMIT {limit}"
        return [_record(*row) for row in db.execute(query, values)]


def ids(address: str) -> set[str]:
    with _transaction() as db:
        return {row[0] for row in db.execute("SELECT id FROM runs WHERE address = ?", (address,))}


def names(limit: int) -> list[tuple[str, str]]:
    """The ids and names of the newest runs."""
    with _transaction() as db:
        return db.execute("SELECT id, name FROM runs ORDER BY created DESC LIMIT ?", (limit,)).fetchall()


def find(reference: str | None) -> Record:
    """The run with this id, job name, scheduler's id or start of an id. Without one, the latest."""
    if reference == "":  # An unset "$ID" in a script must not stand for whichever run is the latest.
        raise InputError("an empty word names no run", "give its id or name, or leave it out for the latest")
    if reference is None:
        for record in select(limit=1):
            return record
        raise InputError("there are no runs yet", "submit one, or find a cluster's with: hpckit status --cluster NAME")
    for condition in ("id = ?", "name = ?", "instr(scheduler_ids, ' ' || ? || ' ')"):
        for record in select(condition, reference, limit=1):
            return record
    found = select("substr(id, 1, ?) = ?", len(reference), reference, limit=4)
    if len(found) > 1:
        raise InputError(f"{reference} could be {' or '.join(record.id for record in found)}", "give more of the id")
    if not found:
        fix = "see `hpckit status`; for runs from another machine, `hpckit status --cluster NAME`"
        raise InputError(f"there is no run {reference}", fix)
    return found[0]


@contextmanager
def submitting(run_id: str) -> Iterator[bool]:
    """Hold the run's lock, if it is free. SQLite's lock works on every system, and ends with its process."""
    path = _folder() / f"{run_id}.lock"
    with _explained(path), closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            yield False
            return
        try:
            yield True
        finally:
            with suppress(OSError):
                path.unlink()


def _identity(record: Record) -> dict[str, Any]:
    own = {"name": record.name, "created": record.created, "address": record.profile.address}
    return own | {"profile": record.frozen_profile, "run": json.dumps(record.to_json())}


def _progress(record: Record) -> dict[str, Any]:
    scheduler_ids = {job.scheduler_id.partition(";")[0] for job in record.jobs if job.scheduler_id}
    return {
        "id": record.id,
        "submissions": json.dumps([submission.to_json() for submission in record.submissions]),
        "revision": record.submissions[-1].number,
        "dir": record.dir,
        "settled": record.settled,
        "active": record.active,
        "jobs": json.dumps([vars(job) for job in record.jobs]),
        "scheduler_ids": f" {' '.join(scheduler_ids)} ",
        "checked": record.checked,
    }


def _record(run: str, submissions: str, profile: str, folder: str, settled: int, jobs: str, checked: float) -> Record:
    try:
        known = [Job(**job | {"state": State(job["state"])}) for job in json.loads(jobs)]
        local = {
            "frozen_profile": profile,
            "dir": folder,
            "settled": bool(settled),
            "jobs": known,
            "checked": checked,
        }
        return Record.from_json(json.loads(run), json.loads(submissions), **local)
    except (ValueError, LookupError, TypeError) as error:
        raise sqlite3.DatabaseError(f"a record can't be read: {error}") from None


def _folder() -> Path:
    folders.state().mkdir(mode=0o700, parents=True, exist_ok=True)
    return folders.state()


@contextmanager
def _transaction(*, write: bool = False) -> Iterator[sqlite3.Connection]:
    path = _folder() / "runs.sqlite"
    # No write-ahead log: on a login node this file may be on NFS.
    with _explained(path), closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = NORMAL")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise HpckitError(f"{path} was written by a newer hpckit, and is left as it is", "upgrade hpckit")
        db.execute("BEGIN IMMEDIATE" if write or not version else "BEGIN")
        if not version and not db.execute("PRAGMA user_version").fetchone()[0]:
            for statement in _TABLES:
                db.execute(statement)
        yield db
        db.execute("COMMIT")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise HpckitError(f"can't use {path}: {error}", "check that its disk has room and can be written") from None
    except sqlite3.DatabaseError as error:
        fix = "move it away; `hpckit status --cluster NAME` then finds each cluster's runs again"
        raise HpckitError(f"{path} is damaged, and is left as it is: {error}", fix) from None
