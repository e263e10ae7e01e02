"""The functions that `import hpckit` offers."""

from collections.abc import Sequence

from hpckit.config import clusters, values
from hpckit.runs import polling
from hpckit.runs.planning import ClusterName, JobSource, Overrides
from hpckit.runs.run import Run, look_up

RECENT = 10


def submit(
    job: JobSource,
    *,
    cluster: ClusterName = None,
    set: Overrides = None,
    args: Sequence[str] = (),
    after: Run | str | Sequence[Run | str] = (),
    yes: bool = False,
    inside: Run | str | None = None,
) -> Run:
    """Ship and queue a job: a job file's path, or a mapping with a job file's keys.

    `set` overrides keys by dotted name, and `args` are the command's arguments. The run starts once those in
    `after` have completed. A backend that makes a VM needs `yes`. With `inside`, it starts in that allocation.
    """
    from hpckit.runs import ordering

    return ordering.submit(ordering.order(job, cluster, set, args, after, inside), yes=yes)


def get(run: str | None = None, *, cluster: ClusterName = None) -> Run:
    """A run as it is now: by id, start of an id, job name or scheduler's id, or else the latest.

    A scheduler's id may be that of any of your jobs on `cluster`, or on the default one, whoever submitted it.
    """
    return look_up(None if run is None else values.text(run, "run"), cluster=cluster).refresh()


def status(*, cluster: ClusterName = None, recent: int | None = RECENT) -> list[Run]:
    """The active runs and the `recent` latest others (None: all), the newest first.

    With `cluster`, its runs from other machines are found too. A cluster that can't be reached is warned of,
    and its runs keep their last known states.
    """
    profile = clusters.load(cluster) if cluster else None
    limit = None if recent is None else values.count(recent, "recent")
    return [Run(record) for record in polling.overview(profile, limit)]
