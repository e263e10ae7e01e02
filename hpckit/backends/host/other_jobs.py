"""Finds the jobs that work in a run's folder without being the run's, such as one that its script has queued.

A scheduler that can tell has the part `workdirs`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hpckit import runtime, schedulers, shell
from hpckit.backends.status.report import StatusReport
from hpckit.config.profile import Profile
from hpckit.records import CHAINS_LABEL, Record
from hpckit.runtime import protocol
from hpckit.transports import Transport

if TYPE_CHECKING:
    from hpckit.backends.host.host import Host

_QUERY = shell.Program(runtime.LOGIN, shell.SchedulerFile("login.sh"))
_TAG_FOLDER = re.compile(rf"/{protocol.TAG}/?$")


def ask_workdirs(transport: Transport, profile: Profile, records: Sequence[Record]) -> dict[str, set[str]] | None:
    """The folders of the user's other jobs by id, and never from a kept answer. None if the scheduler gives none."""
    scheduler = schedulers.dialect(profile.scheduler)
    if "workdirs" not in scheduler.entry.parts:
        return {}
    part = scheduler.entry.load("workdirs")
    reply = transport.run(_QUERY.text(scheduler.shell_file) + part.query(_job_ids(records)))
    workdirs = part.parse(reply.stdout.decode(errors="surrogateescape"))
    return workdirs and _untagged(workdirs)


def added(records: Sequence[Record], host: Host, status: StatusReport, reply: str, *, max_age: int) -> list[Record]:
    """The polled records with their `other_jobs`. The scheduler is asked again only if its `reply` won't do.

    `max_age`: the seconds that such an answer may be old, where the profile is silent.
    """
    if "workdirs" not in host.scheduler.entry.parts:
        return [replace(record, other_jobs=()) for record in records]
    part = host.scheduler.entry.load("workdirs")
    workdirs, asked = part.parse(reply), float(status.asked)

    def is_open(record: Record) -> bool:
        """A run's last act may have been to queue a job."""
        ended = max((job.ended or 0 for job in record.jobs), default=0) - status.skew
        return workdirs is None or (CHAINS_LABEL in record.labels and asked <= ended)

    over = [record for record in records if not record.active]
    if not status.queue.query_error and any(map(is_open, over)):
        interval = host.profile.poll_interval
        max_age = max(interval.seconds if interval else 0, max_age)
        query = part.query(_job_ids(over))
        answer = host.query(f"list_workdirs() {{\n{query}\n}}\nkept workdirs {max_age} list_workdirs")
        when, _, reply = answer.partition("\n")
        workdirs, asked = part.parse(reply), int(when) if max_age else math.inf
    # A run's id is a part of the folder's name, whichever links or mounts lead to the work folder.
    found: dict[str, list[str]] = {record.id: [] for record in records}
    in_place = [record for record in records if record.chdir and CHAINS_LABEL in record.labels]
    for job_id, paths in _untagged(workdirs or {}).items():
        names = {name for path in paths for name in path.split("/")}
        for run in (found.keys() & names) | {run.id for run in in_place if _follows(run, job_id, paths)}:
            found[run].append(job_id)
    return [
        record
        if is_open(record) and not found[record.id]
        else replace(record, other_jobs=tuple(sorted(found[record.id], key=int)))
        for record in records
    ]


def _follows(record: Record, job_id: str, paths: set[str]) -> bool:
    """Whether the job came later, in the run's `chdir`. Of that, only what follows its last variable is known here."""
    known = re.sub(r".*(^~|\$\{?\w+\}?)", "", record.chdir).rstrip("/")
    numbers = [int(number) for number in map(protocol.job_number, _job_ids([record])) if number.isdecimal()]
    return int(job_id) > min(numbers, default=0) and any(f"{known}/" in f"{path}/" for path in paths)


def _job_ids(records: Sequence[Record]) -> set[str]:
    return {job.scheduler_id for record in records for job in record.jobs if job.scheduler_id}


def _untagged(workdirs: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """Without hpckit's own jobs, of which their runs tell."""
    return {job_id: paths for job_id, paths in workdirs.items() if not any(map(_TAG_FOLDER.search, paths))}
