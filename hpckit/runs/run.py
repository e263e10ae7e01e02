"""The handle that users hold on a run."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from hpckit.config import clusters, values
from hpckit.config.annotations import NO_ANNOTATIONS, Annotations
from hpckit.errors import InputError
from hpckit.records import CALLS_LABEL, Job, Record
from hpckit.runs import finding, job_ids, job_params, waiting
from hpckit.runs.selection import Selection
from hpckit.states import State

if TYPE_CHECKING:
    from hpckit.config.profile import Profile
    from hpckit.runs.explaining import Explanation
    from hpckit.runs.planning import ClusterName

_PRECEDENCE = {State.RUNNING: 0, State.PENDING: 1, State.COMPLETED: 3}  # Whatever went wrong has 2.


class Run:
    """A submitted job, sweep or pipeline, or one part of it. Its fields are as of the last `refresh`."""

    def __init__(self, record: Record, step: str | None = None, point: int | None = None) -> None:
        self._selection = Selection(record, step, point)

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.name} {self.state}>"

    @property
    def id(self) -> str:
        return self._selection.record.id

    @property
    def name(self) -> str:
        return self._selection.record.name

    @property
    def cluster(self) -> str:
        return self._selection.record.profile.name

    @property
    def dir(self) -> str:
        """The run's folder on the cluster."""
        return self._selection.record.dir

    @property
    def jobs(self) -> Sequence[Job]:
        """One for each step and point."""
        return job_params.filled_in(self._selection.record, self._selection.jobs)

    @property
    def scheduler_id(self) -> str | None:
        """The first, where there are several."""
        return next((job.scheduler_id for job in self._selection.jobs if job.scheduler_id), None)

    @property
    def state(self) -> State:
        return self._representative.state

    @property
    def exit_code(self) -> int | None:
        return self._representative.exit_code

    @property
    def reason(self) -> str:
        return self._representative.reason

    @property
    def _representative(self) -> Job:
        """The job whose state is the run's: an active one, or else the first that went wrong."""
        return min(
            self._selection.jobs,
            key=lambda job: (_PRECEDENCE.get(job.state, 2), not job.started, job.ended or job.started or 0),
        )

    def refresh(self) -> Run:
        self._selection.refresh()
        return self

    def wait(self, timeout: float | timedelta | None = None) -> Run:
        """Block until the run is over. Raises `TimeoutError` after `timeout` seconds; the run goes on."""
        timeout = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        for _ in waiting.watch(self._selection, deadline=deadline):
            pass
        if self.state.active:
            raise TimeoutError(f"run {self._selection.reference} is still {self.state}, as far as is known")
        return self

    def logs(self, *, follow: bool = False, tail: int | None = None) -> Iterator[str]:
        """The log in pieces: all of it or its last `tail` lines, and with `follow` what comes until the end."""
        from hpckit.runs import log_lines, logs

        lines = None if tail is None else values.count(tail, "tail")
        return log_lines.text(logs.read(self._selection, follow=follow, tail=lines, past={}))

    def cancel(self) -> Run:
        self._selection.cancel()
        return self

    @overload
    def fetch(self, *globs: str, to: os.PathLike[str] | None = None) -> Path: ...
    @overload
    def fetch(self, *globs: str, to: str) -> Any: ...
    def fetch(self, *globs: str, to: str | os.PathLike[str] | None = None) -> Path | str:
        """Bring the run's outputs home, and return the folder: `to`, or `hpckit-out/<id>`.

        A `to` such as `gs://bucket/folder` is returned as a str, since a `Path` would drop a slash.
        """
        from hpckit.runs import fetching

        return fetching.fetch(self._selection, [values.text(glob, "fetch") for glob in globs], to)

    def resume(
        self,
        *,
        set: Mapping[str, object] | None = None,
        fresh_code: bool = False,
        from_step: str | None = None,
        yes: bool = False,
        inside: Run | str | None = None,
        args: Sequence[str] | None = None,
    ) -> Run:
        """Submit whatever didn't complete again, in the same folder. `args` replace the command's arguments."""
        from hpckit.runs import resubmitting

        self._require_job_file()
        if from_step and self._selection.step is not None:
            raise InputError("--from goes with a whole run", f"leave out the part: hpckit resume {self.id} --from STEP")
        selection, overrides = self._selection.refresh(), values.overrides(set)
        held = find_allocation(inside, selection.record.profile)
        resubmitting.resume(
            selection, overrides, args=args, fresh_code=fresh_code, from_step=from_step, yes=yes, allocation=held
        )
        return self

    def rerun(
        self,
        *,
        set: Mapping[str, object] | None = None,
        fresh_code: bool = False,
        yes: bool = False,
        inside: Run | str | None = None,
        args: Sequence[str] | None = None,
        cluster: ClusterName = None,
    ) -> Run:
        """Submit the same job, or this part of it, and the same frozen code as a new run; with `cluster`, there."""
        return rerun(self, set, args=args, cluster=cluster, fresh_code=fresh_code, yes=yes, inside=inside)

    def _require_job_file(self) -> None:
        from hpckit.backends.base import require_own

        fix = "submit its script again, as you did before or with `hpckit submit SCRIPT`"
        require_own(self._selection.record, "has no frozen copy to run again", fix)

    def why(self) -> list[Explanation]:
        """Why the run waits or died, or what it used. Print each one to read it."""
        from hpckit.runs import explaining

        return explaining.explain(self._selection.refresh())

    def results(self) -> list[dict[str, Any]]:
        """For each job, its `step`, `point`, `state` and `params`, and the `metrics` that it wrote."""
        from hpckit.runs import results

        return results.collect(self._selection.refresh())

    def result(self, timeout: float | timedelta | None = None) -> Any:
        """Wait for a function call, and give what it returned or raise what it raised. A whole `map` gives a list.

        This unpickles a file from the cluster.
        """
        from hpckit.runs.calls import returns

        if CALLS_LABEL not in self._selection.record.labels:
            raise InputError(f"run {self.id} is no function call, so it has no result", "`results()` gives its metrics")
        return returns.result(self.wait(timeout)._selection)

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        representative, record = self._representative, self._selection.record
        return {
            "id": self.id,
            "name": self.name,
            "cluster": self.cluster,
            "scheduler_id": self.scheduler_id,
            "state": representative.state.value,
            "exit_code": representative.exit_code,
            "reason": representative.reason,
            "dir": self.dir,
            "created": record.created,
            "checked": record.checked,
            "other_jobs": list(record.other_jobs or ()),
            "tags": list(record.tags),
            "note": record.note,
            "params": job_params.common(job_params.of_jobs(record, self._selection.jobs)),
            "jobs": [
                vars(job)
                | {"state": job.state.value, "time_left": record.time_left(job)}
                | {"last_line": record.last_lines.get(job.key, "")}
                for job in self.jobs
            ],
        }


def selection_of(run: Run) -> Selection:
    """For hpckit's own commands, which need more of a run than `Run` shows."""
    return run._selection


def rerun(
    run: Run,
    overrides: Mapping[str, object] | None,
    *,
    args: Sequence[str] | None,
    cluster: ClusterName,
    fresh_code: bool,
    yes: bool,
    inside: Run | str | None,
    annotations: Annotations = NO_ANNOTATIONS,
) -> Run:
    """As `Run.rerun`."""
    from hpckit.runs import rerunning

    run._require_job_file()
    selection, keys = run._selection, values.overrides(overrides)
    profile = clusters.load(cluster) if cluster else None
    held = find_allocation(inside, profile or selection.record.profile)
    return Run(
        rerunning.rerun(
            selection,
            keys,
            args=args,
            annotations=annotations,
            profile=profile,
            fresh_code=fresh_code,
            yes=yes,
            allocation=held,
        )
    )


def find_allocation(inside: Run | str | None, cluster: ClusterName | Profile) -> Record | None:
    if inside is None:
        return None
    from hpckit.runs import allocations

    return allocations.find(inside.id if isinstance(inside, Run) else values.text(inside, "inside"), cluster)


def look_up(reference: str | None = None, *, prefer_here: bool = False, cluster: ClusterName = None) -> Run:
    """The run, step or point that `RUN`, `RUN/step`, `RUN/3` or `RUN/step/3` names, as last known.

    RUN may be a scheduler's id. If the index lacks it, it is looked for on `cluster`, or else on the default one.
    """
    name, *parts = (reference or "").strip().rstrip("/").split("/")
    profile = clusters.load(cluster) if cluster else None
    if job_id := job_ids.parse(name):
        record, job = job_ids.find(job_id, profile)
        if job and parts:
            raise InputError(f"{name} is one element, which has no parts", f"leave out /{'/'.join(parts)}")
        if job:
            return Run(record, job.step, job.point)
    else:
        record = finding.find(None if reference is None else name, prefer_here=prefer_here, cluster=profile)
    if not parts:
        return Run(record)
    point = int(parts.pop()) if parts[-1].isdecimal() and len(parts[-1]) < 10 else None
    swept = {job.step for job in record.jobs if job.point is not None}
    run = Run(record, "/".join(parts) or (swept.pop() if len(swept) == 1 else ""), point)
    if not selection_of(run).jobs:
        first, last = (record.part_name(job) for job in (record.jobs[0], record.jobs[-1]))
        fix = f"its parts go from {name}/{first} to {name}/{last}" if len(record.jobs) > 1 else "it is a single job"
        raise InputError(f"run {record.id} has no part {reference}", fix)
    return run
