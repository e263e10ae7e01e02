"""What is stored of a run. A run has steps, a step has points, and a point has attempts.

Each time that a run is submitted or resumed is a *submission*. Its *batches* are what the scheduler was
handed: a job or an array each. The cluster holds `run.json` and each `submission.json`; the index adds
what only this machine knows. The keys that a newer hpckit has added at any level are `unread`, and are written back.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.config.sweep import Sweep
from hpckit.config.units import parse_indices
from hpckit.errors import HpckitError, InputError
from hpckit.runtime import protocol
from hpckit.states import State

FORMAT = 1  # Of run folders and the records in them.
INTERACTIVE_LABEL = "live"  # Marks a shell, notebook server or editor that the user attaches to.
ADOPTED_LABEL = "adopted"  # Marks a job that hpckit only tracks. It has no run folder, and `dir` is the user's own.
IDLE_LABEL = "idle"  # Marks an allocation, with the seconds for which it may lie unused.
VISIT_LABEL = "visits"  # Marks a shell in the folder of the ended run with this id.
CHAINS_LABEL = "chains"  # Marks a run whose script seems to queue jobs of its own.
ORIGIN_LABEL = "rerun of"  # With the run or part.
POINT_LABEL = "point"  # Marks the rerun of one point of a sweep, with its step and its number.
CALLS_LABEL = "calls"  # Marks a run of Python function calls, with the launcher that they were made for.
HYDRA_LABEL = "hydra"  # Marks calls whose argument is a config that Hydra has composed.
MOST_UNCOMMITTED = 100

Json = Mapping[str, Any]
JobKey = tuple[str, int]  # The step, and the point or 0.
_NO_KEYS: Json = {}
_RUN_KEYS = ("id", "name", "created", "node", "labels")  # Of run.json, besides `format` and `steps`.
_ANNOTATIONS = ("tags", "note")  # There too, unless they are empty.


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
    params: dict[str, str] = field(default_factory=dict)  # What the sweep gave it. A `Run` fills in the others.

    @property
    def key(self) -> JobKey:
        return self.step, self.point or 0


class StepRecord(NamedTuple):
    name: str
    needs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    array: str = ""
    grid: dict[str, Any] | None = None
    chosen: Sequence[dict[str, str]] = ()
    needs_end: Sequence[str] = ()
    chdir: str = ""  # As in the plan. The run's folder has a file of this name, with what it came to on the cluster.
    unread: Json = _NO_KEYS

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
    points_at_once: int = 1
    own_limit: int = 0  # Seconds, where hpckit keeps the time limit and not a scheduler.
    limits_each_point: bool = False
    unread: Json = _NO_KEYS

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
    allocation: str = ""  # The tag of the job that it was submitted into, in place of the queue.
    webhook: Json = _NO_KEYS  # As plan/notices.py stores it.
    uncommitted: Sequence[str] | None = None  # The first few files that differ from the commit. None: not known.
    overrides: Json | None = None  # What flags have set, by dotted key. None: not recorded.
    files: Sequence[Json] | None = None  # As in its `Request`.
    unread: Json = _NO_KEYS

    def to_json(self) -> dict[str, Any]:
        return _dump(self) | {"batches": list(map(_dump, self.batches))}

    @classmethod
    def from_json(cls, data: Json) -> Submission:
        return _load(cls, data)._replace(batches=[_load(Batch, batch) for batch in data["batches"]])


@dataclass(frozen=True)
class Record:
    id: str
    name: str
    created: float
    steps: Sequence[StepRecord]
    submissions: Sequence[Submission] = ()
    node: str | None = None  # The machine that it runs on, where a profile lists several.
    labels: Mapping[str, str] = field(default_factory=dict)  # For backends and commands to recognise their own.
    unread: Json = field(default_factory=dict)
    tags: Sequence[str] = ()
    note: str = ""

    # Only the index has the rest.
    frozen_profile: str = ""
    dir: str = ""
    submit_resolved: bool = True  # False until it is known whether the last submission reached the scheduler.
    jobs: Sequence[Job] = ()
    unread_of_jobs: Mapping[JobKey, Json] = field(default_factory=dict)  # Apart, since `Job` is public.
    checked: float = 0  # When the cluster was last asked.
    stale: bool = False  # It was asked just now, and didn't answer.
    # The keys of the jobs that the last poll found with a verdict, but with processes that may still print.
    exiting: frozenset[JobKey] = frozenset()
    # The ids of the jobs that the last poll found at work in its folder, and that aren't its own. None: it can't tell.
    other_jobs: tuple[str, ...] | None = None
    awaited: frozenset[JobKey] = frozenset()  # The jobs that a wait is about, if not all.
    # Of the jobs that the last poll found running: when their time is up, by this machine's clock.
    deadlines: Mapping[JobKey, float] = field(default_factory=dict)
    last_lines: Mapping[JobKey, str] = field(default_factory=dict)  # Of those jobs' logs.

    @property
    def profile(self) -> Profile:
        return clusters.thaw(self.frozen_profile)

    @property
    def active(self) -> bool:
        return not self.submit_resolved or any(job.state.active for job in self.jobs)

    @property
    def interactive(self) -> bool:
        return INTERACTIVE_LABEL in self.labels

    @property
    def adopted(self) -> bool:
        return ADOPTED_LABEL in self.labels

    @property
    def is_allocation(self) -> bool:
        return IDLE_LABEL in self.labels

    @property
    def chdir(self) -> str:
        return self.steps[0].chdir if self.steps else ""

    def step(self, name: str) -> StepRecord:
        return next(step for step in self.steps if step.name == name)

    def point_number(self, step: str, point: int | None) -> int | None:
        """For HPCKIT_POINT. The rerun of a point is a plain job, which keeps the point's number."""
        name, _, number = self.labels.get(POINT_LABEL, "").partition(" ")
        return int(number) if point is None and name == step else point

    def time_left(self, job: Job) -> int | None:
        return max(round(self.deadlines[job.key] - time.time()), 0) if job.key in self.deadlines else None

    def part_name(self, job: Job) -> str:
        """What follows `RUN/` to name this job."""
        parts = [job.step] if len(self.steps) > 1 or job.point is None else []
        return "/".join(parts if job.point is None else [*parts, str(job.point)])

    def array_slots(self) -> dict[JobKey, ArraySlot]:
        """Where each job was last submitted."""
        found = {}
        for submission in self.submissions:
            for number, batch in enumerate(submission.batches):
                tag = protocol.tag(self.id, submission.number, number)
                for index, points in batch.slots():
                    packed = len(points) > 1 or batch.points_at_once > 1 or bool(submission.allocation)
                    slot = ArraySlot(submission.number, number, tag, index, bool(batch.indices), packed)
                    slot = slot._replace(allocation=submission.allocation) if submission.allocation else slot
                    found.update({(batch.step, point): slot for point in points})
        return found

    def mark(self, job: Job) -> str:
        """What the job's processes have in HPCKIT_TASK."""
        slot = self.array_slots()[job.key]
        batch = next(each for each in self.submissions if each.number == slot.submission).batches[slot.batch]
        return f"{slot.tag}/{slot.array_index}" + (f"/{job.key[1]}" if batch.points_at_once > 1 else "")

    def with_submissions(self, submissions: Sequence[Submission]) -> Record:
        """A job that these submit again starts afresh, and keeps only its count of attempts."""
        before, after = self.array_slots(), replace(self, submissions=submissions).array_slots()
        jobs = [
            job
            if after.get(job.key) == before.get(job.key)
            else Job(step=job.step, point=job.point, params=job.params, attempt=job.attempt)
            for job in self.jobs
        ]
        return replace(self, submissions=submissions, jobs=jobs)

    def with_void(self, numbers: Collection[int]) -> Record:
        """These submissions never reached the scheduler, and never will."""
        kept = [each._replace(batches=()) if each.number in numbers else each for each in self.submissions]
        return replace(self, submissions=kept) if numbers else self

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
        own = {key: getattr(self, key) for key in _RUN_KEYS}
        own |= {key: getattr(self, key) for key in _ANNOTATIONS if getattr(self, key)}
        return {"format": FORMAT, **own, "steps": list(map(_dump, self.steps)), **self.unread}

    @classmethod
    def from_json(cls, data: Json, submissions: Sequence[Json], **local: Any) -> Record:
        if data["format"] != FORMAT:
            raise HpckitError(f"run {data['id']} was made by a newer hpckit", "upgrade hpckit to see it")
        return cls(
            **{key: data[key] for key in _RUN_KEYS},
            **{key: data[key] for key in _ANNOTATIONS if key in data},
            steps=[_load(StepRecord, step) for step in data["steps"]],
            submissions=list(map(Submission.from_json, submissions)),
            unread=split_keys(data, ("format", "steps", *_RUN_KEYS, *_ANNOTATIONS))[1],
            **local,
        )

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
            record.array_slots()
        except (ValueError, LookupError, TypeError, InputError):
            raise HpckitError(f"the records of run {run_id} on the cluster are damaged; it is left out") from None
        return record


class ArraySlot(NamedTuple):
    submission: int
    batch: int
    tag: str
    array_index: int  # 0 for a plain job.
    in_array: bool
    packed: bool  # Other points or runs share the scheduler's job.
    allocation: str = ""  # As in its submission.


def split_keys(data: Json, known: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The known keys with their values, and the others."""
    read = {**data}
    return read, {key: read.pop(key) for key in data if key not in known}


T = TypeVar("T", StepRecord, Batch, Submission)


def _load(kind: type[T], data: Json) -> T:
    known, unread = split_keys(data, {*kind.__annotations__} - {"unread"})
    return kind(**known, unread=unread)


def _dump(part: StepRecord | Batch | Submission) -> dict[str, Any]:
    return {key: value for key, value in part._asdict().items() if key != "unread"} | {**part.unread}
