"""This machine's list of runs and its locks, in SQLite. The cluster holds the truth, and can rebuild the list."""

import itertools
import json
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpckit import folders
from hpckit.config import clusters
from hpckit.config.profile import Profile, same_cluster
from hpckit.errors import HpckitError, InputError
from hpckit.records import Job, Record, split_keys
from hpckit.runtime import protocol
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
# For searches, which bring them up to date. So a hpckit that doesn't know them can go on using the file.
_SEARCH_TABLES = (
    "CREATE TABLE IF NOT EXISTS facts (name TEXT, value TEXT, run TEXT, PRIMARY KEY (name, value, run)) WITHOUT ROWID",
    "CREATE INDEX IF NOT EXISTS facts_by_run ON facts (run)",
    "CREATE TABLE IF NOT EXISTS searched (id TEXT PRIMARY KEY, revision INTEGER, name TEXT) WITHOUT ROWID",
    "CREATE INDEX IF NOT EXISTS by_revision ON runs (id, revision, name)",
)
_UNSEARCHED = "SELECT id, revision, name FROM runs EXCEPT SELECT id, revision, name FROM searched"
_PAGE = 100
_COLUMNS = "run, submissions, profile, dir, settled, jobs, checked"
_PUT = (
    "INSERT OR REPLACE INTO runs VALUES (:id, :name, :created, :address, :profile, :run, :submissions,"
    " :revision, :dir, :settled, :active, :jobs, :scheduler_ids, :checked)"
)
_HAS_JOB = "instr(scheduler_ids, ' ' || ? || ' ')"
_ON_CLUSTER = "address IN (SELECT address FROM runs GROUP BY address HAVING same_cluster(address, ?))"


def put(*records: Record) -> None:
    with _transaction(write=True) as db:
        db.executemany(_PUT, map(_row, records))


def add(record: Record, stem: str, is_same: Callable[[Record], bool]) -> Record:
    """Store a record under the first free id of STEM, STEMb, STEMc and so on, or in place of one that `is_same`."""
    with _transaction(write=True) as db:
        for number in itertools.count():
            run_id = stem + ("z" * (number // 26) + chr(ord("a") + number % 26) if number else "")
            row = db.execute(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", (run_id,)).fetchone()
            if not row or is_same(_record(*row)):
                break
        db.execute(_PUT, _row(record := replace(record, id=run_id)))
    return record


def update(changed: Sequence[Record], unchanged: Sequence[Record] = ()) -> None:
    """Store what a poll found, unless the run was resumed or removed meanwhile."""
    with _transaction(write=True) as db:
        db.executemany(
            "UPDATE runs SET submissions = :submissions, revision = :revision, dir = :dir, settled = :settled,"
            " active = :active, jobs = :jobs, scheduler_ids = :scheduler_ids, checked = :checked,"
            " run = CASE WHEN revision < :revision THEN :run ELSE run END"  # Else the stored labels may be newer.
            " WHERE id = :id AND revision <= :revision",
            map(_row, changed),
        )
        db.executemany(  # All that is known of an adopted job comes from polls.
            "UPDATE runs SET run = :run, name = :name, created = :created WHERE id = :id",
            (_row(record) for record in changed if record.adopted),
        )
        db.executemany("UPDATE runs SET checked = ? WHERE id = ?", ((r.checked, r.id) for r in unchanged))


def annotate(changes: Mapping[str, Callable[[Record], Record]]) -> None:
    """Change the names, tags and notes of the runs with these ids."""
    with _transaction(write=True) as db:
        for run_id, change in changes.items():
            for (text,) in db.execute("SELECT run FROM runs WHERE id = ?", (run_id,)).fetchall():
                old = Record.from_json(json.loads(text), ())
                if (new := change(old)) != old:
                    db.execute(
                        "UPDATE runs SET run = ?, name = ? WHERE id = ?", (json.dumps(new.to_json()), new.name, run_id)
                    )


def follow_profile(profile: Profile) -> None:
    """The cluster has answered at this address, so its runs that remember another one use this profile from now on."""
    with _transaction(write=True) as db:
        db.execute(
            f"UPDATE runs SET profile = ?, address = ? WHERE address != ? AND {_ON_CLUSTER}",
            (clusters.freeze(profile), *[profile.address] * 3),
        )


def remove(*run_ids: str) -> None:
    with _transaction(write=True) as db:
        db.executemany("DELETE FROM runs WHERE id = ?", ((run_id,) for run_id in run_ids))


def runs(
    *,
    cluster: Profile | None = None,
    name: str | None = None,
    active: bool | None = None,
    checked_after: float | None = None,
    job_number: str | None = None,
    limit: int | None = None,
) -> list[Record]:
    """The runs that match all that is given, the newest first."""
    address = cluster.address if cluster else None
    wanted = {_ON_CLUSTER: address, "name = ?": name, "active = ?": active, "checked > ?": checked_after}
    wanted[_HAS_JOB] = job_number
    given = {condition: value for condition, value in wanted.items() if value is not None}
    return _select(" AND ".join(given) or "1", *given.values(), limit=limit)


def search(
    facts_of: Callable[[Record], Iterable[tuple[str, str]]],
    wanted: Mapping[str, Collection[str]],
    states: Collection[State],
    tags: Collection[str],
    since: float,
    cluster: Profile | None,
) -> Iterator[Record]:
    """The runs that may match, the newest first. `wanted` has the values, by name, of which their facts have any."""
    conditions: list[tuple[str, Sequence[object]]] = [("(created >= ? OR revision > 1)", [since])] if since else []
    for name, values in wanted.items():
        among = f"SELECT run FROM facts WHERE name = ? AND value IN ({', '.join('?' * len(values))})"
        conditions.append((f"id IN ({among})", [name, *values]))
    conditions += [("instr(run, ?)", [json.dumps(tag)]) for tag in tags]
    conditions += [(_ON_CLUSTER, [cluster.address])] if cluster else []
    if states:
        has_any = " OR ".join(["instr(jobs, ?)"] * len(states))
        conditions.append((f"({has_any})", [json.dumps({"state": state})[1:-1] for state in states]))
    if wanted:
        _note_facts(facts_of)
    where, arguments = (
        " AND ".join(text for text, _ in conditions) or "1",
        [v for _, given in conditions for v in given],
    )
    with _transaction() as db:
        found = [row[0] for row in db.execute(f"SELECT id FROM runs WHERE {where} ORDER BY created DESC", arguments)]
    for start in range(0, len(found), _PAGE):
        page = found[start : start + _PAGE]
        yield from _select(f"id IN ({', '.join('?' * len(page))})", *page)


def fact_names() -> set[str]:
    """After a search for any."""
    with _transaction() as db:
        return {row[0] for row in db.execute("SELECT DISTINCT name FROM facts")}


def _note_facts(facts_of: Callable[[Record], Iterable[tuple[str, str]]]) -> None:
    with _transaction(write=True) as db:
        for statement in _SEARCH_TABLES:
            db.execute(statement)
        for run_id, revision, name in db.execute(_UNSEARCHED).fetchall():
            record = _record(*db.execute(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", (run_id,)).fetchone())
            db.execute("DELETE FROM facts WHERE run = ?", (run_id,))
            db.executemany("INSERT INTO facts VALUES (?, ?, ?)", ((*fact, run_id) for fact in facts_of(record)))
            db.execute("INSERT OR REPLACE INTO searched VALUES (?, ?, ?)", (run_id, revision, name))


def get(run_id: str) -> Record | None:
    return next(iter(_select("id = ?", run_id)), None)


def ids(cluster: Profile) -> set[str]:
    with _transaction() as db:
        return {row[0] for row in db.execute(f"SELECT id FROM runs WHERE {_ON_CLUSTER}", (cluster.address,))}


def names(limit: int) -> list[tuple[str, str]]:
    """The ids and names of the newest runs."""
    with _transaction() as db:
        return db.execute("SELECT id, name FROM runs ORDER BY created DESC LIMIT ?", (limit,)).fetchall()


def find(reference: str | None, cluster: Profile | None = None) -> Record:
    """The run with this id, job name, scheduler's id or start of an id. Without one, the latest."""
    if reference == "":  # An unset "$ID" in a script must not stand for whichever run is the latest.
        raise InputError("an empty word names no run", "give its id or name, or leave it out for the latest")
    if reference is None:
        for record in runs(cluster=cluster, limit=1):
            return record
        raise InputError("there are no runs yet", "submit one, or find a cluster's with: hpckit status --cluster NAME")
    where, address = (f"{_ON_CLUSTER} AND ", [cluster.address]) if cluster else ("", [])
    for condition in ("id = ?", "name = ?", _HAS_JOB):
        for record in _select(where + condition, *address, reference, limit=1):
            return record
    found = _select(where + "substr(id, 1, ?) = ?", *address, len(reference), reference, limit=4)
    found = [record for record in found if not record.adopted]  # job41 is no short form of job4101.
    if len(found) > 1:
        raise InputError(f"{reference} could be {' or '.join(record.id for record in found)}", "give more of the id")
    if not found:
        fix = "see `hpckit status`; for runs from another machine, `hpckit status --cluster NAME`"
        raise InputError(f"there is no run {reference}{f' on {cluster.name}' if cluster else ''}", fix)
    return found[0]


@contextmanager
def lock(name: str, *, keep: bool = False) -> Iterator[bool]:
    """Hold this machine's lock of this name, and give whether it was free. A submit holds that of its run's id.

    A lock that commands wait for has to `keep` its file: else one could lock the deleted file, and another a new one.
    """
    # SQLite's lock works on every system, and ends with its process.
    path = folders.state() / f"{name}.lock"
    with _open_database(path, timeout=0) as db:
        try:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            yield False
            return
        try:
            yield True
        finally:
            if not keep:
                with suppress(OSError):
                    path.unlink()


@contextmanager
def _open_database(path: Path, *, timeout: float) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=timeout, isolation_level=None)) as db:
            yield db
    except sqlite3.OperationalError as error:
        raise HpckitError(f"can't use {path}: {error}", "check that its disk has room and can be written") from None
    except sqlite3.DatabaseError as error:
        fix = "move it away; `hpckit status --cluster NAME` then finds each cluster's runs again"
        raise HpckitError(f"{path} is damaged, and is left as it is: {error}", fix) from None


def _select(condition: str, *values: object, limit: int | None = None) -> list[Record]:
    with _transaction() as db:
        query = f"SELECT {_COLUMNS} FROM runs WHERE {condition} ORDER BY created DESC LIMIT ?"
        return [_record(*row) for row in db.execute(query, (*values, -1 if limit is None else limit))]


def _row(record: Record) -> dict[str, Any]:
    scheduler_ids = {protocol.job_number(job.scheduler_id) for job in record.jobs if job.scheduler_id}
    return {
        "id": record.id,
        "name": record.name,
        "created": record.created,
        "address": record.profile.address,
        "profile": record.frozen_profile,
        "run": json.dumps(record.to_json()),
        "submissions": json.dumps([submission.to_json() for submission in record.submissions]),
        "revision": record.submissions[-1].number,
        "dir": record.dir,
        "settled": record.submit_resolved,
        "active": record.active,
        "jobs": json.dumps([{**vars(job), **record.unread_of_jobs.get(job.key, {})} for job in record.jobs]),
        "scheduler_ids": f" {' '.join(scheduler_ids)} ",
        "checked": record.checked,
    }


def _record(run: str, submissions: str, profile: str, folder: str, resolved: int, jobs: str, checked: float) -> Record:
    try:
        parts = (split_keys(job, Job.__dataclass_fields__) for job in json.loads(jobs))
        read = [(Job(state=State(known.pop("state")), **known), unread) for known, unread in parts]
        return Record.from_json(
            json.loads(run),
            json.loads(submissions),
            frozen_profile=profile,
            dir=folder,
            submit_resolved=bool(resolved),
            jobs=[job for job, _ in read],
            unread_of_jobs={job.key: unread for job, unread in read if unread},
            checked=checked,
        )
    except (ValueError, LookupError, TypeError) as error:
        raise sqlite3.DatabaseError(f"a record can't be read: {error}") from None


@contextmanager
def _transaction(*, write: bool = False) -> Iterator[sqlite3.Connection]:
    path = folders.state() / "runs.sqlite"
    # No write-ahead log: on a login node this file may be on NFS.
    with _open_database(path, timeout=60) as db:
        db.create_function("same_cluster", 2, same_cluster)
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
