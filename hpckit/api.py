"""The functions that `import hpckit` offers."""

from __future__ import annotations

from collections.abc import Sequence

from hpckit.config import clusters
from hpckit.errors import UnreachableError
from hpckit.records import Record
from hpckit.runs import index, planning, polling
from hpckit.runs.planning import Cluster, JobSource, Overrides
from hpckit.runs.run import Run, look_up
from hpckit.states import State

RECENT = 10


def submit(
    job: JobSource,
    *,
    cluster: Cluster = None,
    set: Overrides = None,
    args: Sequence[str] = (),
    after: Run | str | Sequence[Run | str] = (),
    yes: bool = False,
) -> Run:
    """Ship and queue a job: a job file's path, or a mapping with a job file's keys.

    `set` overrides keys by dotted name, and `args` are the command's arguments. The run starts once those in
    `after` have completed. A backend that makes a VM needs `yes`.
    """
    from hpckit.runs import submitting

    plan = planning.plan(job, cluster, set, args)
    earlier = [after] if isinstance(after, Run | str) else after
    awaited = [index.find(run.id if isinstance(run, Run) else run) for run in earlier]
    return Run(submitting.start(plan, after=awaited, yes=yes))


def get(run: str | None = None) -> Run:
    """A run as it is now: by id, start of an id, job name or scheduler's id, or else the latest."""
    return look_up(run).refresh()


def status(*, cluster: Cluster = None, recent: int | None = RECENT) -> list[Run]:
    """The active runs and the `recent` latest others (None: all), the newest first.

    With `cluster`, its runs from other machines are found too. A cluster that can't be reached is warned of,
    and its runs keep their last known states.
    """
    profile = clusters.load(cluster) if cluster else None
    where, values = ("address = ?", [profile.address]) if profile else ("1", [])

    def shown() -> list[Record]:
        ended = index.select(f"{where} AND NOT active", *values, limit=-1 if recent is None else recent)
        return [*index.select(f"{where} AND active", *values), *ended]

    records = shown()
    undecided = [r for r in records if r.active or any(job.state is State.UNKNOWN for job in r.jobs)]
    if profile:
        try:
            records = shown() if polling.poll(profile, undecided, discover=True) else records
        except UnreachableError as error:
            if not records:
                raise
            polling.warn_of_stale(records, error)
    else:
        polling.poll_all(undecided)
    return [Run(record) for record in sorted(records, key=lambda record: -record.created)]
