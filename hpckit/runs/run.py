"""The handle that users hold on a run."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpckit import backends
from hpckit.errors import HpckitError, InputError
from hpckit.records import Job, Record
from hpckit.runs import index, polling, watching
from hpckit.states import State

if TYPE_CHECKING:
    from hpckit.runs.explaining import Explanation

_CANCEL_SECONDS = 10


class Run:
    """A submitted job, sweep or pipeline, or one part of it. Its fields are as of the last `refresh`."""

    def __init__(self, record: Record, step: str | None = None, point: int | None = None) -> None:
        self._record, self._step, self._point = record, step, point

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.name} {self.state}>"

    @property
    def id(self) -> str:
        return self._record.id

    @property
    def name(self) -> str:
        return self._record.name

    @property
    def cluster(self) -> str:
        return self._record.profile.name

    @property
    def dir(self) -> str:
        """The run's folder on the cluster."""
        return self._record.dir

    @property
    def jobs(self) -> Sequence[Job]:
        """One for each step and point."""
        jobs = self._record.jobs
        if self._step is None:
            return jobs
        return [job for job in jobs if job.step == self._step and self._point in (None, job.point)]

    @property
    def scheduler_id(self) -> str | None:
        """The first, where there are several."""
        return next((job.scheduler_id for job in self.jobs if job.scheduler_id), None)

    @property
    def state(self) -> State:
        return self._telling.state

    @property
    def exit_code(self) -> int | None:
        return self._telling.exit_code

    @property
    def reason(self) -> str:
        return self._telling.reason

    @property
    def _telling(self) -> Job:
        """The job that speaks for all: an active one, or else the first that went wrong."""

        def rank(job: Job) -> tuple[bool, ...]:
            return (
                job.state is not State.RUNNING,
                job.state is not State.PENDING,
                job.state is State.COMPLETED,
            )

        return min(self.jobs, key=lambda job: (*rank(job), not job.started, job.ended or job.started or 0))

    def refresh(self) -> Run:
        polling.poll(self._record.profile, [self._record])
        return self

    def wait(self, timeout: float | None = None) -> Run:
        """Block until the run is over. Raises `TimeoutError` after `timeout` seconds; the run goes on."""
        deadline = None if timeout is None else time.monotonic() + timeout
        for _ in watching.watch(self._record, lambda: self.jobs):
            if deadline is not None and time.monotonic() > deadline and self.state.active:
                raise TimeoutError(f"run {self.id} is still {self.state}")
        return self

    def logs(self, *, follow: bool = False, tail: int | None = None) -> Iterator[str]:
        """The log in pieces: all of it or its last `tail` lines, and with `follow` what comes until the end."""
        return watching.logs(self._record, lambda: self.jobs, follow=follow, tail=tail)

    def cancel(self) -> Run:
        if active := [job for job in self.refresh().jobs if job.state.active or job.state is State.UNKNOWN]:
            if not self._record.settled:
                raise HpckitError(f"run {self.id} is still being submitted", "try again in a moment")
            backends.connect(self._record.profile).cancel(self._record, active)
            deadline = time.monotonic() + _CANCEL_SECONDS
            while self.refresh().state.active and time.monotonic() < deadline:
                time.sleep(0.5)
        else:
            backends.connect(self._record.profile).release(self._record)
        return self

    def fetch(self, *globs: str, to: str | os.PathLike[str] | None = None) -> Path:
        """Bring the run's outputs home, and return the folder: `to`, or `hpckit-out/<id>`."""
        from hpckit.runs import fetching

        return fetching.fetch(self._record, self.jobs, globs, to)

    def resume(
        self,
        *,
        set: Mapping[str, object] | None = None,
        fresh_code: bool = False,
        from_step: str | None = None,
        yes: bool = False,
    ) -> Run:
        """Submit whatever didn't complete again, in the same folder."""
        from hpckit.runs import again

        if from_step and self._step is not None:
            raise InputError("--from goes with a whole run", f"leave out the part: hpckit resume {self.id} --from STEP")
        again.resume(self._record, self.refresh().jobs, set or {}, fresh_code=fresh_code, from_step=from_step, yes=yes)
        return self

    def rerun(self, *, set: Mapping[str, object] | None = None, fresh_code: bool = False, yes: bool = False) -> Run:
        """Submit the same job and frozen code as a new run."""
        from hpckit.runs import again

        if self._step is not None:
            raise InputError("a rerun is of a whole run", f"leave out the part, or use `hpckit resume {self.id}`")
        return Run(again.rerun(self._record, set or {}, fresh_code=fresh_code, yes=yes))

    def why(self) -> list[Explanation]:
        """Why the run waits or died, or what it used. Print each one to read it."""
        from hpckit.runs import explaining

        return explaining.explain(self._record, self.refresh().jobs)

    def results(self) -> list[dict[str, Any]]:
        """For each job, its `step`, `point`, `state` and `params`, and the `metrics` from its metrics.json."""
        from hpckit.runs import results

        return results.collect(self._record, self.refresh().jobs)

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        telling = self._telling
        return {
            "id": self.id,
            "name": self.name,
            "cluster": self.cluster,
            "scheduler_id": self.scheduler_id,
            "state": telling.state.value,
            "exit_code": telling.exit_code,
            "reason": telling.reason,
            "dir": self.dir,
            "created": self._record.created,
            "checked": self._record.checked,
            "jobs": [vars(job) | {"state": job.state.value} for job in self.jobs],
        }


def look_up(reference: str | None = None) -> Run:
    """The run, step or point that `RUN`, `RUN/step`, `RUN/3` or `RUN/step/3` names, as last known."""
    name, *parts = (reference or "").strip().rstrip("/").split("/")
    record = index.find(None if reference is None else name)
    if not parts:
        return Run(record)
    point = int(parts.pop()) if parts[-1].isdecimal() and len(parts[-1]) < 10 else None
    swept = {job.step for job in record.jobs if job.point is not None}
    run = Run(record, "/".join(parts) or (swept.pop() if len(swept) == 1 else ""), point)
    if not run.jobs:
        first, last = (record.part_name(job) for job in (record.jobs[0], record.jobs[-1]))
        fix = f"its parts go from {name}/{first} to {name}/{last}" if len(record.jobs) > 1 else "it is a single job"
        raise InputError(f"run {record.id} has no part {reference}", fix)
    return run
