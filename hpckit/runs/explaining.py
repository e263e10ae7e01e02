"""Answers `hpckit why`: gathers what is known of a run's jobs, and has it diagnosed."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from hpckit import backends, feedback
from hpckit.backends.adopted.facts import AdoptedFacts
from hpckit.config.job import Resources
from hpckit.diagnosis import adopted, efficiency, failures, missing, rules, running
from hpckit.diagnosis.rules import Finding
from hpckit.errors import HpckitError, InputError
from hpckit.formatting import roughly
from hpckit.plan.steps import Plan
from hpckit.records import Job, JobKey, Record
from hpckit.runs import missing_files, samples, stored_job, waiting
from hpckit.runs.selection import Selection
from hpckit.schedulers.accounting import Details
from hpckit.states import State

_LOG_BYTES = 256 << 10
_MOST_JOBS = 5
_NO_ESTIMATE = "the scheduler has no estimate of its start"
_STARTS = {"after help": "it won't start until someone acts", "never": "it can never start as it is"}


@dataclass(frozen=True)
class Explanation:
    part: str  # As in RUN/step/3.
    state: State
    cause: str
    fix: str = ""
    evidence: Sequence[str] = ()
    facts: Sequence[str] = ()  # When it may start, or what it used.
    alike: list[str] = field(default_factory=list)  # Other parts that ended or wait in the same way.

    def __str__(self) -> str:
        others = f" (and {len(self.alike)} more like it)" if self.alike else ""
        lines = [*(f"| {line}" for line in self.evidence), *self.facts, *filter(None, [self.fix])]
        head = f"{self.part} {self.state}{others}{f': {self.cause}' if self.cause else ''}"
        return feedback.harmless("\n  ".join([head, *lines]))


def explain(selection: Selection) -> list[Explanation]:
    """One job for each way in which they went wrong or wait. If none did, the longest of each step."""
    record, jobs = selection.record, selection.jobs
    plan = _plan_of(record)
    requested = _requested(plan)
    sampled = _samples(record) if any(job.state is State.RUNNING for job in jobs) else {}
    idle = {
        job.key: found.fix
        for job in jobs
        if job.state is State.RUNNING
        and (found := running.idle_gpus(sampled.get(job.key), _run_time(job), requested.get(job.step, Resources())))
    }
    wrong = [job for job in jobs if _is_wrong(job) or job.key in idle]
    if wrong and all(job.state is State.PENDING for job in wrong):  # They may wait for those that run.
        wrong += [job for job in jobs if job.state is State.RUNNING]
    groups: dict[object, list[Job]] = {}
    for job in wrong or sorted(jobs, key=lambda job: (job.started or 0) - (job.ended or 0)):
        # The steps that a failure kept from starting make one group.
        step = job.step if job.started or job.state.active else None
        groups.setdefault((step, job.state, job.exit_code, job.reason, idle.get(job.key)), []).append(job)
    chosen = sorted(groups.values(), key=lambda group: not group[0].started)[:_MOST_JOBS]
    return [_explain(record, plan, job, sampled.get(job.key), others) for job, *others in chosen]


def _is_wrong(job: Job) -> bool:
    return bool(job.reason) if job.state is State.COMPLETED else job.state is not State.RUNNING


def resources_of(record: Record) -> dict[str, Resources]:
    return _requested(_plan_of(record))


def _requested(plan: Plan | None) -> dict[str, Resources]:
    return {step.name: step.as_point.resources for step in plan.steps} if plan else {}


def _plan_of(record: Record) -> Plan | None:
    try:
        return None if record.adopted else stored_job.plan(record)
    except InputError:  # It was submitted from another machine, with another profile.
        return None


def _samples(record: Record) -> dict[JobKey, running.Sample]:
    try:
        return {} if record.stale else samples.read(record)
    except HpckitError as error:
        feedback.warn(f"the samples of run {record.id} can't be read: {error}")
        return {}


def _run_time(job: Job) -> float:
    return time.time() - job.started if job.started else 0


def _explain(
    record: Record, plan: Plan | None, job: Job, sample: running.Sample | None, others: Sequence[Job]
) -> Explanation:
    resources = _requested(plan).get(job.step, Resources())
    backend = backends.connect(record.profile)
    setting = f"steps.{job.step}." if len(record.steps) > 1 else ""
    part, *alike = (
        f"{record.id}/{record.part_name(each)}" if len(record.jobs) > 1 else record.id for each in (job, *others)
    )
    scheduler = record.profile.scheduler
    facts: list[str] = []
    if job.state is State.PENDING:
        found = rules.first(scheduler, "waiting", [job.reason], record.id) or Finding(job.reason, starts="")
        if found.starts == "by itself" and not _shares_a_started_job(record, job):
            wait = _details(record, job).starts_in
            facts = [_NO_ESTIMATE if wait is None else f"it may start in {roughly(wait)}"]
        elif found.starts in _STARTS:
            facts = [_STARTS[found.starts]]
        found = found._replace(evidence=tuple(filter(None, found.evidence)))
    elif job.state is State.RUNNING:
        seconds = _run_time(job)
        needs_scheduler = not record.stale and (not sample or (resources.nodes or 1) > 1)
        details = _details(record, job) if needs_scheduler else Details()
        facts = running.describe(sample, seconds, resources, details) if job.started else []
        well = Finding("nothing is known to be wrong", f"follow it with `hpckit logs -f {record.id}`")
        found = running.idle_gpus(sample, seconds, resources) or well
    elif job.state is State.COMPLETED:
        use = efficiency.measure(job, resources, _details(record, job), backend.read_notes(record, job))
        facts = efficiency.describe(use) if use else []
        # The samples of a job that was killed for its memory have missed the peak.
        advice = efficiency.tighter(use, resources) if use and not job.reason else {}
        keys = ", ".join(f"{key}: {value}" for key, value in advice.items())
        request = keys if record.adopted else f"resources: {{{keys}}}"
        found = Finding(job.reason, f"a tighter request starts sooner: {request}" if advice else "")
    elif record.adopted:
        found, facts = _of_adopted(
            failures.Failure(scheduler, record.id, part, job, resources, setting, "", "", record.dir), record
        )
    else:
        try:
            log = waiting.read_tail(record, job, _LOG_BYTES) if job.started else ""
            # A job's own output is about all that share it, unless its end was this one's too.
            slot = record.array_slots().get(job.key)
            lines = [] if slot and slot.packed and job.exit_code else backend.read_notes(record, job).split("\n")
            notes = "\n".join(line for line in lines if not line.startswith("hpckit: "))
        except HpckitError:
            if job.state is not State.UNKNOWN:
                raise
            log = notes = ""  # Its folder is gone.
        failure = failures.Failure(scheduler, record.id, part, job, resources, setting, log, notes, record.chdir)
        found = failures.explain(failure)
        if plan and not record.chdir and job.state is State.FAILED and (job.exit_code or 0) <= 128:
            absent = missing_files.explain(record, plan, job, missing.paths(found.evidence, log))
            found = found._replace(cause=absent.cause, fix=absent.fix) if absent else found
    found = adopted.reworded(found) if record.adopted else found
    if record.chdir:  # Nothing was shipped, so git's rules have left nothing out.
        found = found._replace(
            fix=re.sub(r"(, and|; if)[^;]* ignored by git|\.git isn't shipped[^;]*; ", "", found.fix)
        )
    if found.place and found.place not in found.cause:
        facts = [f"raised at {found.place}", *facts]
    return Explanation(part, job.state, found.cause, found.fix, found.evidence, facts, alike)


def _shares_a_started_job(record: Record, job: Job) -> bool:
    """The scheduler's estimate is of that job, and not of this point's turn."""
    slots = record.array_slots()
    own = slots.get(job.key)
    return bool(own and own.packed and any(each.started and slots.get(each.key) == own for each in record.jobs))


def _of_adopted(failure: failures.Failure, record: Record) -> tuple[Finding, list[str]]:
    """With any doubt of it. The error file comes last, since a traceback and the scheduler's own lines are there."""
    jobs, job = backends.connect(record.profile).adopted, failure.job
    assert jobs
    streams = jobs.output.files(record, job) if job.attempt else {}
    tails = (jobs.output.read(record, job, -_LOG_BYTES, _LOG_BYTES, stream)[1] for stream in streams)
    log = b"\n".join(tails).decode(errors="replace")
    found = adopted.explain(failure._replace(log=log), AdoptedFacts.of(record).limit_seconds, jobs.adoption.limit_flags)
    doubt = jobs.output.doubt(record, job) if found.evidence and job.state is State.FAILED else ""
    return found, [doubt] if doubt else []


def _details(record: Record, job: Job) -> Details:
    slot = record.array_slots().get(job.key)
    if (
        not (slot and job.scheduler_id) or slot.allocation or (slot.packed and job.started)
    ):  # Then the figures are of several points.
        return Details()
    index = slot.array_index if slot.in_array else None
    accounting = backends.connect(record.profile).accounting
    job_id, folder = (AdoptedFacts.of(record).job_id, record.dir) if record.adopted else (job.scheduler_id, slot.tag)
    if not accounting:
        return Details()
    return (accounting.so_far if job.state is State.RUNNING else accounting.details)(job_id, index, folder)
