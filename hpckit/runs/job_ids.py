"""Which run a scheduler's id means: one that the index has, or else a job that is adopted for it."""

import re
from typing import NamedTuple

from hpckit import registry
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import InputError
from hpckit.records import Job, Record
from hpckit.runs import index
from hpckit.runtime import protocol

_REFERENCE = re.compile(r"([1-9]\d{0,9})(?:_(\d{1,9})|\[(\d{1,9})\]|([.+]\w+|_?\[.*))?(;[\w.-]{1,64})?", re.ASCII)


class JobReference(NamedTuple):
    job_id: str  # 4101, or 4101;CLUSTER.
    element: int | None = None


def parse(text: str) -> JobReference | None:
    """4101, 4101_3 or 4101[3], unless a run has that as its name."""
    if not (match := _REFERENCE.fullmatch(text)) or index.runs(name=text, limit=1):
        return None
    number, element, bracketed, other, cluster = match.groups("")
    if "[" in other:
        raise InputError(
            f"{text} is not one element of an array", f"name all of it, {number}, or one, as in {number}/3"
        )
    if other:
        raise InputError(f"{text} is a step or a component of job {number}", f"name the job: {number}")
    return JobReference(number + cluster, int(element or bracketed) if element or bracketed else None)


def find(reference: JobReference, cluster: Profile | None) -> tuple[Record, Job | None]:
    """The run, and its job if an element was named. Only one cluster is ever asked."""
    job_id, element = reference
    record = _indexed(job_id, cluster)
    if record and record.adopted:
        from hpckit.runs import adopting

        cluster, record = record.profile, None if adopting.is_superseded(record) else index.get(record.id)
    if not record:
        from hpckit.runs import adopting

        record, own_element = adopting.adopt(_where_to_look(cluster, job_id), job_id)
        if own_element is not None:
            job_id, element = record.jobs[0].scheduler_id or "", own_element
    return record, None if element is None else _element(record, protocol.job_number(job_id), element)


def _indexed(job_id: str, cluster: Profile | None) -> Record | None:
    found = index.runs(cluster=cluster, job_number=protocol.job_number(job_id))
    found = [run for run in found if ";" not in job_id or any(job.scheduler_id == job_id for job in run.jobs)]
    found.sort(key=lambda run: bool(run.submissions[-1].allocation))  # The id is the allocation's own.
    other = next((run for run in found if not run.profile.same_cluster(found[0].profile)), None)
    if other and any(run.adopted for run in found):
        problem = f"there is a job {job_id} on {found[0].profile.name} and on {other.profile.name}"
        raise InputError(problem, f"add --cluster, or name the run: {found[0].id} or {other.id}")
    return found[0] if found else None


def _where_to_look(cluster: Profile | None, job_id: str) -> Profile:
    try:
        profile = cluster or clusters.load_for(None)
    except InputError as error:
        raise InputError(f"there is no run {job_id}, and to look for that job: {error.problem}", error.fix) from None
    if "adoption" not in registry.get(profile.scheduler).parts:
        fix = "see `hpckit status`; for a job that hpckit didn't submit, name its cluster with --cluster"
        raise InputError(f"there is no run {job_id}, and {profile.name} has only hpckit's own jobs", fix)
    return profile


def _element(record: Record, number: str, element: int) -> Job:
    slots = record.array_slots()
    own = (job for job in record.jobs if protocol.job_number(job.scheduler_id or "") == number and job.key in slots)
    in_array = [job for job in own if slots[job.key].in_array]
    jobs = [job for job in in_array if slots[job.key].array_index == element]
    if len(jobs) > 1:
        first = f"{record.id}/{record.part_name(jobs[0])}"
        raise InputError(f"element {element} of job {number} runs {len(jobs)} points", f"name one, such as {first}")
    if not jobs:
        indices = sorted(slots[job.key].array_index for job in in_array)
        fix = f"its indices go from {indices[0]} to {indices[-1]}" if indices else "it is not an array"
        raise InputError(f"job {number} has no element {element}", fix)
    return jobs[0]
