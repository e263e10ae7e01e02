"""Answers `hpckit why`: gathers what is known of a run's jobs, and has it diagnosed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from hpckit import backends, schedulers
from hpckit.config.job import Resources
from hpckit.config.units import roughly
from hpckit.diagnosis import efficiency, failures, rules
from hpckit.diagnosis.rules import Finding
from hpckit.errors import HpckitError, InputError
from hpckit.plan.planner import make_plan
from hpckit.records import Job, Record
from hpckit.runs import again, watching
from hpckit.schedulers.accounting import Details
from hpckit.states import State

_LOG_BYTES = 256 << 10
_MOST_JOBS = 5
_STARTS = {"by itself": "", "after help": "it won't start until someone acts", "never": "it can never start as it is"}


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
        return "\n  ".join([f"{self.part} {self.state}{others}{f': {self.cause}' if self.cause else ''}", *lines])


def explain(record: Record, jobs: Sequence[Job]) -> list[Explanation]:
    """One job for each way in which they went wrong or wait. If none did, the longest of each step."""
    wrong = [job for job in jobs if job.state not in (State.COMPLETED, State.RUNNING)]
    groups: dict[object, list[Job]] = {}
    for job in wrong or sorted(jobs, key=lambda job: (job.started or 0) - (job.ended or 0)):
        # What a failure took down with it is one matter.
        step = job.step if job.started or job.state.active else None
        groups.setdefault((step, job.state, job.exit_code, job.reason), []).append(job)
    chosen = sorted(groups.values(), key=lambda group: not group[0].started)[:_MOST_JOBS]
    asked = resources_of(record)
    return [_explain(record, job, asked.get(job.step, Resources()), others) for job, *others in chosen]


def resources_of(record: Record) -> dict[str, Resources]:
    try:
        plan = make_plan(again.stored_request(record), schedulers.dialect(record.profile).objections)
    except InputError:  # It was submitted from another machine, with another profile.
        return {}
    return {step.name: step.resources for step in plan.steps}


def _explain(record: Record, job: Job, resources: Resources, others: Sequence[Job]) -> Explanation:
    backend = backends.connect(record.profile)
    setting = f"steps.{job.step}." if len(record.steps) > 1 else ""
    part, *alike = (
        f"{record.id}/{record.part_name(each)}" if len(record.jobs) > 1 else record.id for each in (job, *others)
    )
    facts: list[str] = []
    if job.state is State.PENDING:
        found = rules.first("waiting", [job.reason], record.id) or Finding(job.reason, starts="")
        if found.starts == "by itself":
            wait = _details(record, job).starts_in
            facts = [
                "the scheduler has no estimate of its start" if wait is None else f"it may start in {roughly(wait)}"
            ]
        elif found.starts:
            facts = [_STARTS[found.starts]]
        found = found._replace(evidence=tuple(filter(None, found.evidence)))
    elif job.state is State.RUNNING:
        found = Finding("nothing is known to be wrong", f"follow it with `hpckit logs -f {record.id}`")
    elif job.state is State.COMPLETED:
        use = efficiency.measure(job, resources, _details(record, job), backend.read_notes(record, job))
        facts = efficiency.describe(use) if use else []
        advice = efficiency.tighter(use, resources) if use else {}
        keys = ", ".join(f"{key}: {value}" for key, value in advice.items())
        found = Finding("", f"a tighter request starts sooner: resources: {{{keys}}}" if advice else "")
    else:
        try:
            log = watching.read_tail(record, job, _LOG_BYTES) if job.started else ""
            notes = "\n".join(
                line for line in backend.read_notes(record, job).split("\n") if not line.startswith("hpckit: ")
            )
        except HpckitError:
            if job.state is not State.UNKNOWN:
                raise
            log = notes = ""  # Its folder is gone.
        found = failures.explain(failures.Death(record.id, part, job, resources, setting, log, notes))
    return Explanation(part, job.state, found.cause, found.fix, found.evidence, facts, alike)


def _details(record: Record, job: Job) -> Details:
    place = record.places().get(job.key)
    if not (place and job.scheduler_id) or (place.shared and job.started):  # Then the figures are of several points.
        return Details()
    index = place.slot if place.in_array else None
    return backends.connect(record.profile).accounting().details(job.scheduler_id, index, place.tag)
