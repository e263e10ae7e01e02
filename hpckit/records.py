"""What is stored of a run. A run has steps, a step has points, and a point has attempts.

Each time that a run is submitted or resumed is a *submission*. Its *batches* are what the scheduler was
handed: a job or an array each. The cluster holds `run.json` and each `submission.json`; the index adds
what only this machine knows.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.config.sweep import Sweep
from hpckit.config.units import parse_indices
from hpckit.errors import HpckitError, InputError
from hpckit.states import State

FORMAT = 1  # Of run folders and the records in them.


def new_id() -> str:
    """About 49 random bits. It starts with a letter, so that it is never taken for a scheduler's id."""
    letters = "abcdefghjkmnpqrstuvwxyz"
    first, *rest = os.urandom(10)
    return letters[first % len(letters)] + "".join((letters + "123456789")[byte % 32] for byte in rest)


@dataclass(frozen=True, kw_only=True)
class Job:
    """One point of one step. A plain run has a single job."""

    step: str
    point: int | None = None  # Its number in a sweep or an array.
    state: State = State.PENDING
    exit_code: int | None = None
    reason: str = ""
    scheduler_id: str | None = None
    attempt: int = 0  # 0 until it first starts.
    node: str = ""
    started: float | None = None  # Seconds since the epoch, by this machine's clock.
    ended: float | None = None
    params: dict[str, str] = field(default_factory=dict)  # What the sweep gave it.

    @property
    def key(self) -> tuple[str, int]:
        return self.step, self.point or 0


class StepRecord(NamedTuple):
    name: str
    needs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    array: str = ""
    grid: dict[str, Any] | None = None
    chosen: Sequence[dict[str, str]] = ()

    @property
    def sweep(self) -> Sweep | None:
        return Sweep(self.grid or {}, tuple(self.chosen)) if self.grid or self.chosen else None

    @property
    def points(self) -> Sequence[int | None]:
        sweep = self.sweep
        return range(sweep.size) if sweep else parse_indices(self.array) if self.array else (None,)


class Batch(NamedTuple):
    step: str
    points: str = "0"  # As ranges, like the indices.
    indices: str = ""  # Of the scheduler's array. Empty for a plain job.
    points_per_job: int = 1

    def slots(self) -> Iterator[tuple[int, Sequence[int]]]:
        """Each of the scheduler's jobs by index, with the points that it runs in turn."""
        if not self.indices:
            yield 0, (0,)
            return
        points, size = parse_indices(self.points), self.points_per_job
        for position, index in enumerate(parse_indices(self.indices)):
            yield index, points[position * size : (position + 1) * size]


class Submission(NamedTuple):
    number: int
    created: float
    batches: Sequence[Batch]  # Empty if the scheduler never got it.
    layers: Sequence[Any] = ()  # The job as written, with its overrides, the weakest first.
    args: Sequence[str] = ()
    code: str = ""  # A digest of the code that it ran.
    git_commit: str = ""
    has_secrets: bool = False
    after: Sequence[str] = ()  # The ids of the runs that it waited for.

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"batches": [batch._asdict() for batch in self.batches]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Submission:
        return cls(**data)._replace(batches=[Batch(**batch) for batch in data["batches"]])


@dataclass
class Record:
    id: str
    name: str
    created: float
    steps: Sequence[StepRecord]
    submissions: Sequence[Submission] = ()
    node: str | None = None  # The machine that it runs on, where a profile lists several.
    labels: dict[str, str] = field(default_factory=dict)  # For backends and commands to recognise their own.

    # Only the index has the rest.
    frozen_profile: str = ""
    dir: str = ""
    settled: bool = True  # False until it is known whether the last submission reached the scheduler.
    jobs: Sequence[Job] = ()
    checked: float = 0  # When the cluster was last asked.
    stale: bool = False  # It was asked just now, and didn't answer.

    @cached_property
    def profile(self) -> Profile:
        return clusters.thaw(self.frozen_profile)

    @property
    def active(self) -> bool:
        return not self.settled or any(job.state.active for job in self.jobs)

    def step(self, name: str) -> StepRecord:
        return next(step for step in self.steps if step.name == name)

    def part_name(self, job: Job) -> str:
        """What follows `RUN/` to name this job."""
        parts = [job.step] if len(self.steps) > 1 or job.point is None else []
        return "/".join(parts if job.point is None else [*parts, str(job.point)])

    def tag(self, submission: int, batch: int) -> str:
        return f"{self.id}/submissions/{submission}/{batch}"

    def places(self) -> dict[tuple[str, int], Place]:
        """Where each job was last submitted."""
        found = {}
        for submission in self.submissions:
            for number, batch in enumerate(submission.batches):
                tag = self.tag(submission.number, number)
                for index, points in batch.slots():
                    place = Place(submission.number, number, tag, index, bool(batch.indices), len(points) > 1)
                    found.update({(batch.step, point): place for point in points})
        return found

    def fresh_jobs(self) -> list[Job]:
        """Every job of the run, as it is before anything has happened to it."""
        jobs = []
        for step in self.steps:
            sweep = step.sweep
            jobs += [
                Job(step=step.name, point=point, params=sweep.values(point or 0) if sweep else {})
                for point in step.points
            ]
        return jobs

    def to_json(self) -> dict[str, Any]:
        """The contents of `run.json`."""
        steps = [step._asdict() for step in self.steps]
        own = {
            "id": self.id,
            "name": self.name,
            "created": self.created,
            "node": self.node,
            "labels": self.labels,
        }
        return {"format": FORMAT, **own, "steps": steps}

    @classmethod
    def from_json(cls, data: dict[str, Any], submissions: Sequence[dict[str, Any]], **local: Any) -> Record:
        if data["format"] != FORMAT:
            raise HpckitError(f"run {data['id']} was made by a newer hpckit", "upgrade hpckit to see it")
        steps = [StepRecord(**step) for step in data["steps"]]
        past = [Submission.from_json(submission) for submission in submissions]
        return cls(data["id"], data["name"], data["created"], steps, past, data["node"], data["labels"], **local)

    @classmethod
    def parse(cls, run_id: str, run: str, submissions: Iterable[str], frozen_profile: str) -> Record:
        """A run from the texts of its files on the cluster."""
        try:
            past = sorted(map(json.loads, submissions), key=lambda submission: submission["number"])
            record = cls.from_json(json.loads(run), past, frozen_profile=frozen_profile)
            # These go into paths and commands.
            names = [step.name for step in record.steps]
            if record.id != run_id or not past or not all(re.fullmatch(r"[\w-]+", name) for name in names):
                raise ValueError
            record.places()
        except (ValueError, LookupError, TypeError, InputError):
            raise HpckitError(f"the records of run {run_id} on the cluster are damaged; it is left out") from None
        return record


class Place(NamedTuple):
    submission: int
    batch: int
    tag: str
    slot: int  # The array index; 0 for a plain job.
    in_array: bool
    shared: bool  # Other points run in the same job.
