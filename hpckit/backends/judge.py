"""Decides each job's state from the scheduler's word and the run folder's.

Either may be missing, and the scheduler's may be as old as the site's poll interval. The newer word wins.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from hpckit.backends.evidence import Evidence, Receipt, Verdict
from hpckit.records import Job, Place, Record
from hpckit.schedulers.base import Row
from hpckit.states import State

_ENDINGS = {state.value: state for state in State if not state.active}
_KILLS = (State.OUT_OF_MEMORY, State.TIMEOUT, State.PREEMPTED, State.CANCELLED)
_NOTE_DELAY = 2  # Seconds after a failure in which the scheduler may still say that it was the cause.
_WIND_DOWN = 60  # Seconds after its verdict that a job may still be listed as running.
SUBMIT_TIME = 120  # Seconds that the submit command may take.


class Outcome(NamedTuple):
    state: State
    reason: str = ""
    exit_code: int | None = None


class _Case(NamedTuple):
    place: Place
    receipt: Receipt
    verdict: Verdict | None
    row: Row | None
    note: State | None
    cancelled: bool


def judge(record: Record, evidence: Evidence, patience: int) -> list[Job]:
    """`patience`: how many seconds after its last sign of life a job may be missing from the queue."""
    places, jobs = record.places(), []
    for known in record.jobs or record.fresh_jobs():
        place = places.get(known.key)
        if place is None:
            jobs.append(replace(known, state=State.FAILED, reason="its submission was interrupted; nothing ran"))
        elif record.id not in evidence.present:
            jobs.append(_without_folder(known, evidence.queue.rows.get((place.tag, place.slot)), evidence))
        else:
            jobs.append(_job(record.id, known, place, evidence, patience))
    return _with_failed_needs(record, jobs)


def _without_folder(known: Job, row: Row | None, evidence: Evidence) -> Job:
    if not known.state.active and known.state is not State.UNKNOWN:
        return known
    return replace(known, state=row.state if row else State.UNKNOWN, reason="its folder on the cluster is gone")


def _job(run: str, known: Job, place: Place, evidence: Evidence, patience: int) -> Job:
    step, point = known.key
    path = f"{run}/steps/{step}/{point}"
    last = evidence.verdicts.get(path)
    verdict = last if last and last.submission == place.submission else None
    rows = evidence.queue.rows
    row = rows.get((place.tag, place.slot)) or (None if verdict else rows.get((place.tag, None)))
    # A job can outlive the kill of one of its steps, or quote such a line. So its log only explains an end.
    over = verdict is not None and (verdict.event != "running" or bool(row and not row.state.active))
    prefix = f"{run} {place.submission}"
    case = _Case(
        place,
        evidence.receipts.get(run, {}).get(place.submission) or Receipt(),
        verdict,
        row,
        evidence.notes.get(f"{place.tag}/{place.slot}") or (evidence.notes.get(path) if over else None),
        not evidence.cancelled.isdisjoint((f"{prefix} *", f"{prefix} {step} *", f"{prefix} {step} {point}")),
    )
    if verdict and verdict.event in _ENDINGS:
        outcome = _ended(case, verdict, evidence)
    else:
        outcome = _unended(case, evidence, patience) or _last_known(case, known)
    began = verdict.started if verdict and outcome.state is not State.PENDING else None
    ended = None
    if began and verdict and not outcome.state.active:
        ended = verdict.time + evidence.skew if verdict.event not in ("running", "retrying") else None
    return Job(
        step=step,
        point=known.point,
        params=known.params,
        state=outcome.state,
        reason=outcome.reason,
        exit_code=outcome.exit_code,
        scheduler_id=case.receipt.ids.get(place.batch) or (row.id if row else verdict.job_id if verdict else None),
        attempt=last.attempt if last else 0,
        node=verdict.host if verdict and began else row.node if row else "",
        started=began and began + evidence.skew,
        ended=ended,
    )


def _ended(case: _Case, verdict: Verdict, evidence: Evidence) -> Outcome:
    state, row = _ENDINGS[verdict.event], case.row
    if case.place.shared:  # The scheduler speaks of all the job's points together.
        return Outcome(state, verdict.reason, verdict.exit_code)
    if row and row.state.active and not row.ending and state not in (State.CANCELLED, State.PREEMPTED):
        wind_down = _WIND_DOWN if row.state is State.RUNNING else 0
        if evidence.asked > verdict.time + wind_down:  # The scheduler has requeued it.
            return Outcome(row.state, row.reason)
    if state is State.FAILED:
        if cause := case.note or (row.state if row and row.state in _KILLS else None):
            return Outcome(cause, row.reason if row and row.state is cause else "", verdict.exit_code)
        if (
            (row is None or row.state.active)
            and 0 <= evidence.now - verdict.time < _NOTE_DELAY
            and evidence.takes_notes
        ):
            return Outcome(State.RUNNING)
    return Outcome(state, verdict.reason, verdict.exit_code)


def _unended(case: _Case, evidence: Evidence, patience: int) -> Outcome | None:
    """None: nothing new is known."""
    verdict, row, note = case.verdict, case.row, case.note
    event = verdict.event if verdict else None
    last_sign = verdict.time if verdict else case.receipt.claimed
    fresh = evidence.asked > last_sign
    gone = not row.state.active if row else fresh and not evidence.queue.silence
    if case.cancelled and (gone or event not in ("running", "retrying")):  # Else it says so itself in a moment.
        return Outcome(State.CANCELLED)
    if row and not row.state.active and (fresh or event != "requeued"):
        return _as_the_scheduler_ended_it(case, row)
    if row and row.state is State.PENDING and (fresh or not verdict):
        again = f"requeued {verdict.reason}" if verdict and event == "requeued" else ""
        return Outcome(State.PENDING, row.reason or again)
    if note and event != "requeued" and (note is not State.PREEMPTED or (fresh and not row)):
        return Outcome(note)
    if row or evidence.queue.silence:
        return None
    if not case.receipt.ids.get(case.place.batch) and not verdict:
        if evidence.now < last_sign + SUBMIT_TIME:
            return Outcome(State.PENDING, "the scheduler hasn't confirmed it yet")
        return Outcome(State.UNKNOWN, "the scheduler never confirmed it")
    if evidence.asked <= last_sign + patience:
        return None
    if event == "stopped":
        return Outcome(State.CANCELLED, "ended by a signal from outside hpckit")
    return Outcome(State.UNKNOWN, "it left the queue without a verdict")


def _as_the_scheduler_ended_it(case: _Case, row: Row) -> Outcome:
    if case.place.shared and not case.verdict:
        state = row.state if row.state in _KILLS else State.CANCELLED
        return Outcome(state, "its job ended before this point's turn")
    if case.note and (row.state is State.FAILED or case.note is State.OUT_OF_MEMORY):
        return Outcome(case.note, exit_code=row.exit_code)
    return Outcome(row.state, row.reason, row.exit_code)


def _last_known(case: _Case, known: Job) -> Outcome:
    verdict, row = case.verdict, case.row
    if verdict and verdict.event == "requeued":
        return Outcome(State.PENDING, f"requeued {verdict.reason}")
    if verdict and verdict.event == "stopped":
        return Outcome(State.RUNNING, "it was stopped, and the scheduler has yet to say why")
    if verdict:
        return Outcome(State.RUNNING, verdict.reason or (row.reason if row and row.state is State.RUNNING else ""))
    if row and row.state is State.RUNNING:
        return Outcome(State.PENDING, "waits for its turn" if case.place.shared else "starting")
    return Outcome(State.PENDING, known.reason if known.state is State.PENDING else "")


def _with_failed_needs(record: Record, jobs: list[Job]) -> list[Job]:
    """A job that waits for a step that went wrong will never start, whether or not its scheduler knows yet."""
    if len(record.steps) == 1:
        return jobs
    by_step = {step.name: [job for job in jobs if job.step == step.name] for step in record.steps}
    causes: dict[str, str] = {}
    for step in record.steps:
        own = by_step[step.name]
        if cause := next((causes[need] for need in step.needs if need in causes), None):
            never_ran = (State.PENDING, State.CANCELLED, State.UNKNOWN)
            own[:] = [
                replace(job, state=State.CANCELLED, reason=cause) if job.state in never_ran and not job.started else job
                for job in own
            ]
        wrong = [job for job in own if job.state not in (State.COMPLETED, State.UNKNOWN)]
        if wrong and not any(job.state.active for job in own):
            how = "failed" if wrong[0].state is State.FAILED else f"ended as {wrong[0].state}"
            causes[step.name] = cause or f"step {step.name} {how}"
    return [job for own in by_step.values() for job in own]
