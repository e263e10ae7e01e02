"""How long each running job has left, and what it has last printed."""

import re
from dataclasses import replace

from hpckit.backends.status.report import StatusReport
from hpckit.records import JobKey, Record
from hpckit.states import State

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\0-\x08\x0b-\x1f\x7f]")


def added(record: Record, report: StatusReport | None = None) -> Record:
    """Without a `report`, only the limits that hpckit keeps itself are known."""
    running = [job for job in record.jobs if job.state is State.RUNNING]
    slots = record.array_slots() if running else {}
    submissions = {each.number: each for each in record.submissions}
    starts: dict[object, float] = {}
    for job in (job for job in record.jobs if job.started and job.key in slots):
        starts[slots[job.key]] = min(job.started or 0, starts.get(slots[job.key], job.started or 0))
    deadlines: dict[JobKey, float] = {}
    lines: dict[JobKey, str] = {}
    for job in (job for job in running if job.key in slots):
        slot, ends = slots[job.key], []
        batch = submissions[slot.submission].batches[slot.batch]
        # A retry has a start of its own, but no more time.
        if batch.own_limit and job.started and job.attempt <= slot.submission:
            ends.append((job.started if batch.limits_each_point else starts[slot]) + batch.own_limit)
        if report:
            row = report.queue.rows.get((slot.allocation, 0) if slot.allocation else (slot.tag, slot.array_index))
            if row and row.time_left is not None:
                ends.append(report.asked + report.skew + row.time_left)
            lines[job.key] = _ESCAPE.sub("", report.last_lines.get(f"{record.id}/steps/{job.step}/{job.key[1]}", ""))
        deadlines |= {job.key: min(ends)} if ends else {}
    return replace(record, deadlines=deadlines, last_lines=lines)
