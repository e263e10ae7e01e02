"""Finds runs by their params, state, tags and age."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import NamedTuple

from hpckit import feedback
from hpckit.config.profile import Profile
from hpckit.config.schema import did_you_mean
from hpckit.records import Job, Record, Submission
from hpckit.runs import index, job_params, polling
from hpckit.runs.run import Run
from hpckit.states import State

_NAME = "name"  # Stands for the run's, unless a param has it.


class Query(NamedTuple):
    """All of it has to hold."""

    where: Sequence[tuple[str, str]] = ()  # A name that comes twice may have either value.
    states: Sequence[State] = ()  # Any of them.
    since: float = 0
    tags: Sequence[str] = ()

    @property
    def wanted(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for name, value in self.where:
            found.setdefault(_plain_name(name.removeprefix("params.")), set()).add(comparable(value))
        return found


def search(
    query: Query, polled: Sequence[Record], profile: Profile | None, limit: int | None, *, waiting: bool
) -> list[Run]:
    """The newest first. Of a run in which only some jobs have the wanted values, each of those comes by itself.

    `polled` are the runs that have just been asked about.
    """
    latest = {record.id: record for record in polled}

    def look() -> list[tuple[Record, Run]]:
        stored = index.search(_facts, query.wanted, query.states, query.tags, query.since, profile)
        records = (latest.get(record.id, record) for record in stored)
        return list(islice(((record, run) for record in records for run in _matches(record, query)), limit))

    found = look()
    unasked = {record.id: record for record, _ in found if record.id not in latest}
    if changeable := polling.changeable(list(unasked.values()), connected=bool(profile)):
        latest |= {record.id: record for record in polling.poll_all(changeable, waiting=waiting)}
        found = look()
    if not found and query.where:
        _name_unknown_params(query)
    return [run for _, run in found]


def matching_jobs(record: Record, jobs: Sequence[Job], query: Query) -> list[Job]:
    return [job for job in _with_values(record, jobs, query) if not query.states or job.state in query.states]


def comparable(value: str) -> str:
    """One spelling for each number and truth value, so that 3e-4 equals 0.0003."""
    value = value.strip()
    if value.startswith("[") and value.endswith("]"):
        return ",".join(map(comparable, value[1:-1].split(","))).join("[]")
    with suppress(InvalidOperation):
        if (number := Decimal(value)).is_finite():
            sign, digits, _ = number.as_tuple()
            return f"{'-' * sign}{''.join(map(str, digits)).rstrip('0')}e{number.adjusted()}" if number else "0"
    return value.lower() if value.lower() in ("true", "false") else value


def _matches(record: Record, query: Query) -> list[Run]:
    if record.submissions[-1].created < query.since or not set(query.tags) <= set(record.tags):
        return []
    if len(jobs := _with_values(record, record.jobs, query)) == len(record.jobs):
        runs = [Run(record)]
        return [run for run in runs if not query.states or run.state in query.states]
    return [Run(record, job.step, job.point) for job in jobs if not query.states or job.state in query.states]


def _with_values(record: Record, jobs: Sequence[Job], query: Query) -> Sequence[Job]:
    if not (wanted := query.wanted):
        return jobs
    found, rows = [], job_params.of_jobs(record, jobs)
    for job, given, sent in zip(jobs, rows, job_params.submissions(record, jobs), strict=True):
        values = {
            _plain_name(name): value for name, value in [*given.items(), *job_params.of_arguments(sent.args).items()]
        }
        values.setdefault(_NAME, record.name)
        if all(name in values and comparable(values[name]) in choices for name, choices in wanted.items()):
            found.append(job)
    return found


def _facts(record: Record) -> set[tuple[str, str]]:
    """Every value that any job of the run may have had."""
    pairs = {pair for submission in record.submissions for pair in _given(record, submission)}
    for sweep in filter(None, (step.sweep for step in record.steps)):
        pairs.update((name, value) for name, axis in sweep.grid.items() for value in axis)
        pairs.update(pair for point in sweep.chosen for pair in point.items())
    return {(_plain_name(name), comparable(value)) for name, value in (*pairs, (_NAME, record.name))}


def _given(record: Record, submission: Submission) -> Iterator[tuple[str, str]]:
    yield from job_params.of_arguments(submission.args).items()
    for step in record.steps:
        yield from job_params.of_step(record, submission, step.name).items()


def _plain_name(name: str) -> str:
    """Without Hydra's plus signs, and with a flag's hyphens as in Python."""
    return name.lstrip("+").replace("-", "_")


def _name_unknown_params(query: Query) -> None:
    known = index.fact_names()
    for name in query.wanted.keys() - known:
        ends_alike: Mapping[str, str] = {each.rpartition(".")[2]: each for each in known}
        fix = did_you_mean(name, {**ends_alike, **{each: each for each in known}})
        feedback.warn(f"no run has a param called {name}" + (f"; {fix}" if fix else ""))
