"""Decides each job's state from the state that the scheduler reports and the verdict in the run folder.

Either may be missing, and the scheduler's answer may be as old as the site's poll interval. The newer one wins.
"""

from dataclasses import replace
from typing import NamedTuple

from hpckit.backends.status.report import StatusReport
from hpckit.records import ArraySlot, Job, Record
from hpckit.runtime.protocol import ENDINGS, ONGOING, Receipt, Verdict
from hpckit.schedulers.base import SchedulerStatus
from hpckit.states import State

_KILLS = (State.OUT_OF_MEMORY, State.TIMEOUT, State.PREEMPTED, State.CANCELLED)
_NOTE_DELAY = 2  # Seconds after a failure in which the scheduler may still say that it was the cause.
_WIND_DOWN = 60  # Seconds after its verdict that a job may still be listed as running.
_DISAGREEMENT = "the scheduler counts it as"
_LOST = "it ran, but its verdict is missing: the folder was purged, or the disk was full"
_NO_TRACE = "only the scheduler says so: the job has left no verdict and no log, and may not have run"
_STOPPED = "it was stopped, and the scheduler has yet to say why"
_CANCELLING = "it is being cancelled"
SUBMIT_TIME = 120  # Seconds that the submit command may take.


class Resolution(NamedTuple):
    state: State
    reason: str = ""
    exit_code: int | None = None


class _JobFacts(NamedTuple):
    slot: ArraySlot
    receipt: Receipt
    verdict: Verdict | None
    status: SchedulerStatus | None
    note: State | None
    cancelled: bool
    begun: bool  # It has started, though no verdict says so: that was purged, or the disk was full.


def reconcile(record: Record, report: StatusReport, grace: int) -> list[Job]:
    """`grace`: how many seconds after its last sign of life a job may be missing from the queue."""
    slots, jobs = record.array_slots(), []
    for known in record.jobs or record.fresh_jobs():
        slot = slots.get(known.key)
        if slot is None:
            jobs.append(replace(known, state=State.FAILED, reason="its submission was interrupted; nothing ran"))
        elif record.id not in report.present:
            jobs.append(_without_folder(known, report.queue.rows.get((slot.tag, slot.array_index)), report))
        else:
            jobs.append(_job(record.id, known, slot, report, grace))
    return _with_failed_needs(record, jobs, report)


def is_ending(job: Job) -> bool:
    """Whether it counts as running, though it has been told to end."""
    return job.state is State.RUNNING and job.reason in (_STOPPED, _CANCELLING)


def catch_up(record: Record, stored: Record) -> Record:
    """Take what another machine's resumes have added."""
    by_number = {each.number: each for each in (*stored.submissions, *record.submissions)}  # Old ones may be purged.
    resumed = record.with_submissions([by_number[number] for number in sorted(by_number)])
    return replace(resumed, steps=stored.steps, unread={**record.unread, **stored.unread})


def _without_folder(known: Job, status: SchedulerStatus | None, report: StatusReport) -> Job:
    if not known.state.active and known.state is not State.UNKNOWN:
        return known
    return replace(known, state=status.state if status else State.UNKNOWN, reason="its folder on the cluster is gone")


def _job(run: str, known: Job, slot: ArraySlot, report: StatusReport, grace: int) -> Job:
    step, point = known.key
    path = f"{run}/steps/{step}/{point}"
    last = report.verdicts.get(path)
    verdict = last if last and last.submission == slot.submission else None
    rows = report.queue.rows
    status = rows.get((slot.tag, slot.array_index)) or (None if verdict else rows.get((slot.tag, None)))
    # A job can outlive the kill of one of its steps, or quote such a line. So its log only explains an end.
    over = verdict is not None and (verdict.event != "running" or bool(status and not status.state.active))
    facts = _JobFacts(
        slot,
        report.receipts.get(run, {}).get(slot.submission) or Receipt(),
        verdict,
        status,
        report.notes.get(f"{slot.tag}/{slot.array_index}") or (report.notes.get(path) if over else None),
        _is_cancelled(run, known, slot, report),
        not verdict and (bool(known.started) or (path in report.begun and slot.submission == 1)),
    )
    if _knew_more(known, facts, report):
        return known
    if verdict and verdict.event in ENDINGS:
        resolution = _ended(facts, verdict, report)
    else:
        resolution = _unended(facts, known, report, grace) or _last_known(facts, known)
    if resolution.state is known.state is State.COMPLETED and not resolution.reason and verdict:
        resolution = resolution._replace(reason=known.reason if verdict.attempt == known.attempt else "")
    scheduler_id = facts.receipt.ids.get(slot.batch) or (status.id if status else verdict.job_id if verdict else None)
    pending, active = resolution.state is State.PENDING, resolution.state.active
    began = verdict.started if verdict and not pending else None
    return Job(
        step=step,
        point=known.point,
        params=known.params,
        state=resolution.state,
        reason=resolution.reason,
        exit_code=resolution.exit_code,
        scheduler_id=scheduler_id or known.scheduler_id,
        attempt=last.attempt if last else max(known.attempt, int(facts.begun)),
        node=verdict.host if verdict and began else status.node if status else known.node if facts.begun else "",
        started=known.started if facts.begun and not pending else began and began + report.skew,
        ended=verdict.time + report.skew if verdict and began and not active and verdict.event not in ONGOING else None,
    )


def _knew_more(known: Job, facts: _JobFacts, report: StatusReport) -> bool:
    """Whether an ending was seen earlier, and some of what showed it has since been purged or forgotten."""
    verdict, status = facts.verdict, facts.status
    if known.state.active or known.state is State.UNKNOWN:
        return False
    if not verdict:
        ended = (known.ended or known.started or 0) - report.skew
        requeued = status and not facts.slot.packed and _is_requeued(status, known.state, ended, report)
        return not status or (facts.begun and not requeued)
    if status or facts.note or verdict.attempt != known.attempt:
        return False
    return verdict.event not in ENDINGS or (verdict.event == "failed" and known.state in _KILLS)


def _is_requeued(status: SchedulerStatus, ending: State, ended: float, report: StatusReport) -> bool:
    """Whether the scheduler lists a job as active after its end. An old answer or a slow exit doesn't count."""
    if not status.state.active or status.ending or ending in (State.CANCELLED, State.PREEMPTED):
        return False
    return report.asked > ended + (_WIND_DOWN if status.state is State.RUNNING else 0)


def _ended(facts: _JobFacts, verdict: Verdict, report: StatusReport) -> Resolution:
    state, status = ENDINGS[verdict.event], facts.status
    own = Resolution(state, verdict.reason, verdict.exit_code)
    if facts.slot.packed:  # The scheduler speaks of all the job's points together.
        return own
    if status and _is_requeued(status, state, verdict.time, report):
        return Resolution(status.state, status.reason)
    if state is State.FAILED:
        if cause := facts.note or (status.state if status and status.state in _KILLS else None):
            return Resolution(cause, status.reason if status and status.state is cause else "", verdict.exit_code)
        note_may_follow = report.takes_notes and 0 <= report.now - verdict.time < _NOTE_DELAY
        if note_may_follow and (status is None or status.state.active):
            return Resolution(State.RUNNING)
    if state is State.COMPLETED and (ending := _other_ending(facts, verdict, report)):
        return own._replace(reason="; ".join(filter(None, (own.reason, f"{_DISAGREEMENT} {ending}"))))
    return own


def _other_ending(facts: _JobFacts, verdict: Verdict, report: StatusReport) -> State | None:
    if facts.status and facts.status.state in (State.FAILED, *_KILLS) and report.asked >= verdict.time:
        return facts.status.state
    return facts.note if facts.note is State.OUT_OF_MEMORY else None


def _unended(facts: _JobFacts, known: Job, report: StatusReport, grace: int) -> Resolution | None:
    """None: nothing new is known."""
    verdict, status, note = facts.verdict, facts.status, facts.note
    event = verdict.event if verdict else None
    last_sign = verdict.time if verdict else facts.receipt.claimed
    fresh = report.asked > last_sign
    gone = not status.state.active if status else fresh and not report.queue.query_error
    if facts.cancelled and (gone or event not in ONGOING):  # Else it says so itself in a moment.
        return Resolution(State.CANCELLED)
    if status and not status.state.active and (fresh or event != "requeued"):
        return _ended_by_scheduler(facts, status)
    if status and status.state is State.PENDING and (fresh or not verdict):
        again = f"requeued {verdict.reason}" if verdict and event == "requeued" else ""
        return Resolution(State.PENDING, status.reason or again)
    if note and event != "requeued" and (note is not State.PREEMPTED or (fresh and not status)):
        return Resolution(note)
    if status or report.queue.query_error:
        return None
    if not (facts.receipt.ids.get(facts.slot.batch) or known.scheduler_id or verdict or facts.begun):
        if report.now < last_sign + SUBMIT_TIME:
            return Resolution(State.PENDING, "the scheduler hasn't confirmed it yet")
        return Resolution(State.UNKNOWN, "the scheduler never confirmed it")
    if report.asked <= last_sign + grace:
        return None
    if facts.slot.tag in report.unasked:
        return Resolution(known.state, known.reason) if known.state is State.UNKNOWN else None
    if event == "stopped":
        return Resolution(State.CANCELLED, "ended by a signal from outside hpckit")
    if facts.begun:
        return Resolution(State.UNKNOWN, _LOST)
    return Resolution(State.UNKNOWN, "it left the queue without a verdict")


def _ended_by_scheduler(facts: _JobFacts, status: SchedulerStatus) -> Resolution:
    if facts.slot.packed and facts.begun and status.state is not State.COMPLETED:
        return Resolution(State.UNKNOWN, _LOST)
    if facts.slot.packed and not (facts.verdict or facts.begun):
        state = status.state if status.state in _KILLS else State.CANCELLED
        ending = (
            f"{status.reason} before its turn" if facts.slot.allocation else "its job ended before this point's turn"
        )
        return Resolution(state, ending)
    if facts.note and (status.state is State.FAILED or facts.note is State.OUT_OF_MEMORY):
        return Resolution(facts.note, exit_code=status.exit_code)
    # On NFS both may be late, so their absence can't overrule the scheduler.
    unproven = status.state is State.COMPLETED and not (facts.verdict or facts.begun)
    return Resolution(status.state, _NO_TRACE if unproven else status.reason, status.exit_code)


def _last_known(facts: _JobFacts, known: Job) -> Resolution:
    verdict = facts.verdict
    running = facts.status if facts.status and facts.status.state is State.RUNNING else None
    if verdict and verdict.event == "requeued":
        return Resolution(State.PENDING, f"requeued {verdict.reason}")
    if verdict and verdict.event == "stopped":
        return Resolution(State.RUNNING, _STOPPED)
    if verdict and facts.cancelled:
        return Resolution(State.RUNNING, _CANCELLING)
    if verdict:
        return Resolution(State.RUNNING, verdict.reason or (running.reason if running else ""))
    if facts.begun:
        return Resolution(State.RUNNING)
    if running:
        return Resolution(State.PENDING, "waits for its turn" if facts.slot.packed else "starting")
    return Resolution(State.PENDING, known.reason if known.state is State.PENDING else "")


def _is_cancelled(run: str, job: Job, slot: ArraySlot, report: StatusReport) -> bool:
    """Whether hpckit was told to cancel it."""
    parts = ("*", f"{job.step} *", f"{job.step} {job.key[1]}")
    return any(f"{run} {slot.submission} {part}" in report.cancelled for part in parts)


def _with_failed_needs(record: Record, jobs: list[Job], report: StatusReport) -> list[Job]:
    """A job that waits for a step that went wrong will never start, whether or not its scheduler knows yet."""
    if len(record.steps) == 1:
        return jobs
    by_step = {step.name: [job for job in jobs if job.step == step.name] for step in record.steps}
    causes: dict[str, str] = {}
    for step in record.steps:
        own = by_step[step.name]
        doubts = (job for need in step.needs for job in by_step[need] if _DISAGREEMENT in job.reason)
        if cause := next((causes[need] for need in step.needs if need in causes), None):
            never_ran = (State.PENDING, State.CANCELLED, State.UNKNOWN)
            own[:] = [
                replace(job, state=State.CANCELLED, reason=cause) if job.state in never_ran and not job.started else job
                for job in own
            ]
        elif doubted := next(doubts, None):
            # The scheduler goes by its own ending.
            why = f"step {doubted.step} completed, but {doubted.reason[doubted.reason.index(_DISAGREEMENT) :]}"
            slots = record.array_slots()
            for number, job in enumerate(own):
                dropped = job.state is State.CANCELLED and not job.started
                if dropped and not _is_cancelled(record.id, job, slots[job.key], report):
                    own[number] = replace(job, reason=why)
        wrong = [job for job in own if job.state not in (State.COMPLETED, State.UNKNOWN)]
        if wrong and not any(job.state.active for job in own):
            how = "failed" if wrong[0].state is State.FAILED else f"ended as {wrong[0].state}"
            causes[step.name] = cause or f"step {step.name} {how}"
    return [job for own in by_step.values() for job in own]
