"""Stands in for the scheduler's rows of the runs inside an allocation, of which the scheduler knows nothing."""

from collections.abc import Sequence

from hpckit.backends.status import reconcile
from hpckit.backends.status.report import StatusReport
from hpckit.plan.steps import ONLY_STEP
from hpckit.records import Batch, Job, Record, StepRecord, Submission
from hpckit.runtime import protocol
from hpckit.schedulers.base import SchedulerStatus
from hpckit.states import State


def run_ids(records: Sequence[Record]) -> list[str]:
    """The allocations that a report has to cover too."""
    return list(dict.fromkeys(map(protocol.run_of, _tags(records))))


def path(run: str) -> str:
    """Of an allocation's verdicts, as a report has it."""
    return f"{run}/steps/{ONLY_STEP}/0"


def add_rows(records: Sequence[Record], report: StatusReport, grace: int) -> None:
    holders = {tag: _holder(tag, report, grace) for tag in _tags(records)}
    for record in records if holders else ():
        for slot in {slot for slot in record.array_slots().values() if slot.allocation}:
            report.queue.rows.pop((slot.tag, slot.array_index), None)
            if row := _row(holders[slot.allocation], protocol.run_of(slot.allocation)):
                report.queue.rows[slot.tag, slot.array_index] = row


def _tags(records: Sequence[Record]) -> list[str]:
    return [each.allocation for record in records for each in record.submissions if each.allocation]


def _holder(tag: str, report: StatusReport, grace: int) -> Job:
    """The allocation's own job, which this machine may have no record of."""
    run, _, number, _ = tag.split("/")
    record = Record(run, "", 0, [StepRecord(ONLY_STEP)], [Submission(int(number), 0, [Batch(ONLY_STEP)])])
    return reconcile.reconcile(record, report, grace)[0]


def _row(holder: Job, run: str) -> SchedulerStatus | None:
    job_id = holder.scheduler_id or ""
    if holder.state is State.PENDING:
        why = f": {holder.reason}" if holder.reason else ""
        return SchedulerStatus(State.PENDING, job_id, f"waits for allocation {run}{why}")
    if holder.state is State.RUNNING:
        return SchedulerStatus(State.RUNNING, job_id)
    if holder.state is State.UNKNOWN:
        return None
    state = State.CANCELLED if holder.state is State.COMPLETED else holder.state
    return SchedulerStatus(state, job_id, f"allocation {run} ended as {holder.state}")
