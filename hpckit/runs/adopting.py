"""Makes a run of a job that hpckit didn't submit, from the scheduler's id for it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hpckit import backends, feedback, schedulers
from hpckit.backends.adopted import states, tracking
from hpckit.backends.adopted.facts import AdoptedFacts
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError
from hpckit.records import Record
from hpckit.runs import index, polling
from hpckit.runtime import protocol
from hpckit.schedulers.adoption import JobRow
from hpckit.schedulers.base import Scheduler
from hpckit.states import State


def adopt(profile: Profile, job_id: str) -> tuple[Record, int | None]:
    """The job's run. An element of an array may have an id of its own, and then its index comes too."""
    jobs = backends.connect(profile).adopted
    assert jobs
    found, number = jobs.find(job_id), protocol.job_number(job_id)
    if not (rows := found.rows[job_id]):
        parts = [row for rows in found.rows.values() for row in rows if row.own_id == number]
        if not parts:
            fix = "if it is on another cluster, add --cluster NAME; the scheduler may also have forgotten it"
            raise InputError(f"there is no run {number}, and {profile.name} knows no job {number}", fix)
        part = _mine(parts, number, profile)
        if not part.indices:
            whole = protocol.job_number(part.status.id)
            raise InputError(f"{number} is a component of the heterogeneous job {whole}", f"name the job: {whole}")
        return adopt(profile, part.status.id)[0], part.indices[0]
    first = _mine(rows, number, profile)
    if first.tag and (own := _own_run(profile, protocol.run_of(first.tag))):
        return own, None
    record = _stored(states.updated(states.unseen(profile, AdoptedFacts(job_id, skew=found.skew)), rows, grace=0))
    if first.indices and (doubt := states.doubt(AdoptedFacts.of(record))) and any(job.started for job in record.jobs):
        feedback.warn(f"job {number}: {doubt}")
    return record, None


def record_queued(
    profile: Profile, scheduler_id: str, reply: str, *, folder: str = "", labels: Mapping[str, str] | None = None
) -> Record:
    """Track a job that was queued just now. `reply` is what `describe_job` printed; a poll finds what it lacks."""
    scheduler = _scheduler(profile)
    found = tracking.read(reply, scheduler, [scheduler_id])
    rows = found.rows.get(scheduler_id, ())
    facts = AdoptedFacts(scheduler_id, skew=found.skew, whole=bool(rows), range_known=bool(rows) or None)
    record = states.unseen(profile, facts, folder)
    record = replace(record, labels={**(labels or {}), **record.labels})
    return _stored(states.updated(record, rows, grace=scheduler.missing_grace_seconds))


def is_superseded(record: Record) -> bool:
    """Whether a later job has its id. That takes a poll, which the command would make anyway."""
    if AdoptedFacts.of(record).superseded:
        return True
    return AdoptedFacts.of(polling.poll_if_possible(record, quietly=True)).superseded


def awaited(record: Record, point: int | None) -> Record:
    """The job or its one element, for a new run to wait for. No verdict tells how it ends, so the scheduler has to."""
    profile, facts = record.profile, AdoptedFacts.of(record)
    (record,) = polling.poll(profile, [record])
    target = facts.job_id if point is None else _scheduler(profile).cancel_target(facts.job_id, "", point)
    name, jobs = protocol.job_number(target), [job for job in record.jobs if point in (None, job.point)]
    if wrong := next((job for job in jobs if not job.state.active and job.state is not State.COMPLETED), None):
        raise HpckitError(
            f"job {name} is {wrong.state}, so nothing after it would ever start", f"see `hpckit why {name}`"
        )
    adopted = backends.connect(profile).adopted
    if any(job.state.active for job in jobs) and adopted and not adopted.adoption.keeps_dependencies(profile):
        problem = f"--after: {profile.name} can't be relied on to hold a job back until job {name} has completed"
        raise InputError(problem, f"run `hpckit wait {name}` first")
    if point is None:
        return record
    element = replace(record, jobs=[replace(job, scheduler_id=target) for job in jobs])
    return _stored(AdoptedFacts.of(record)._replace(element=point).stored_in(element))


def _scheduler(profile: Profile) -> Scheduler:
    scheduler = schedulers.dialect(profile.scheduler)
    assert isinstance(scheduler, Scheduler)
    return scheduler


def _mine(rows: Sequence[JobRow], number: str, profile: Profile) -> JobRow:
    if not (row := states.latest(rows)).mine:
        raise InputError(f"job {number} on {profile.name} is {row.user}'s, not yours", "check the id, and --cluster")
    return row


def _own_run(profile: Profile, run_id: str) -> Record | None:
    """A run that another machine has submitted, or resumed."""
    polling.poll(profile, list(filter(None, [index.get(run_id)])), discover=True)
    return index.get(run_id)


def _stored(record: Record) -> Record:
    facts = AdoptedFacts.of(record)

    def is_same(other: Record) -> bool:
        if not (other.adopted and other.profile.same_cluster(record.profile)):
            return False
        return bool(facts.submitted) and AdoptedFacts.of(other).identity == facts.identity

    stem = f"job{protocol.job_number(facts.job_id)}" + ("" if facts.element is None else f"at{facts.element}")
    return index.add(replace(record, checked=time.time()), stem, is_same)
