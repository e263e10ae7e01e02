"""Finds, polls and cancels adopted jobs on one cluster. All of them together cost one question to its scheduler."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hpckit import feedback, runtime, shell
from hpckit.backends.adopted import FUNCTIONS, states
from hpckit.backends.adopted.facts import AdoptedFacts
from hpckit.backends.adopted.output import JobOutput
from hpckit.backends.host.host import Host
from hpckit.backends.status import pacing
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.records import Job, Record
from hpckit.runtime import protocol
from hpckit.schedulers.adoption import Adoption, JobRow
from hpckit.schedulers.base import Scheduler
from hpckit.states import State

LIBRARY = shell.Program(runtime.LOGIN, shell.SchedulerFile("login.sh"), FUNCTIONS)
_QUEUEING_SECONDS = 600
_LEAST_SECONDS = 1  # A command that has just found a job goes on to poll it.


class Description(NamedTuple):
    rows: Mapping[str, Sequence[JobRow]]  # By id. Those that weren't asked about are absent.
    skew: int = 0  # How far this machine's clock is ahead.
    age: int = 0  # Seconds since the scheduler gave it.
    query_error: str = ""


def read(reply: str, scheduler: Scheduler, asked: Sequence[str]) -> Description:
    sections = protocol.sections(reply, r"@@(\w+)[ \n]")
    if not sections["now"].strip().isdecimal():
        return Description({}, query_error="no reply")
    now, (moment, _, text) = int(sections["now"]), sections["queue"].partition("\n")
    found = scheduler.entry.load("adoption").ADOPTION().parse(text)
    unasked = {line.partition(" ")[0] for line in sections["unasked"].splitlines()}
    rows: dict[str, list[JobRow]] = {job_id: [] for job_id in asked if job_id not in unasked}
    for row in found.rows:
        if row.status.id not in unasked:
            rows.setdefault(row.status.id, []).append(row)
    skew = round(time.time() - now)
    return Description(rows, skew if abs(skew) > 30 else 0, now - (int(moment or 0) or now), found.query_error)


class AdoptedJobs:
    def __init__(self, profile: Profile, scheduler: Scheduler, host: Host) -> None:
        self._profile, self._scheduler, self._ask = profile, scheduler, host.ask
        self.adoption: Adoption = scheduler.entry.load("adoption").ADOPTION()
        self._interval = profile.poll_interval.seconds if profile.poll_interval else 0
        self.output = JobOutput(self.adoption, scheduler, host.ask, self._interval or scheduler.watch_interval)
        self._answers: dict[str, tuple[float, Description]] = {}  # By id, with when the scheduler gave it.
        self._waits: dict[str, float] = {}  # By id, when a wait for it began.
        self._cancelled: dict[str, set[int | None]] = defaultdict(set)
        self._query_error = ""

    def find(self, job_id: str) -> Description:
        """What the queue and the accounts have under this id, whoever's it is."""
        found = self._describe({job_id: "find"}, 0)
        if found.query_error:
            problem = f"{self._profile.name}'s scheduler doesn't answer, so job {job_id} can't be looked up"
            raise HpckitError(f"{problem}: {found.query_error}")
        return found

    def poll(self, records: Sequence[Record], *, waiting: bool) -> list[Record]:
        """As `Backend.poll`. Only the scheduler knows of these jobs, so while it is silent they are left out."""
        ids = [AdoptedFacts.of(record).job_id for record in records]
        max_age = self._interval
        if waiting:
            began = max(self._waits.setdefault(job_id, time.monotonic()) for job_id in ids)
            max_age = pacing.query_gap(time.monotonic() - began, self._interval or self._scheduler.watch_interval)
        oldest = time.monotonic() - max(max_age, _LEAST_SECONDS)
        if any(job_id not in self._answers or self._answers[job_id][0] <= oldest for job_id in ids):
            # The deepest question serves all records of one id.
            depths = sorted(zip(ids, map(self._depth, records), strict=True), key=lambda pair: pair[1], reverse=True)
            error = self._describe(dict(depths), max_age).query_error
            if error and not self._query_error:
                feedback.warn(f"{self._profile.name}'s scheduler doesn't answer, so states may be old: {error}")
            self._query_error = error
        polled = []
        for job_id, record in zip(ids, records, strict=True):
            _, answer = self._answers[job_id]
            if job_id in answer.rows and not answer.query_error:
                polled.append(self._updated(record, answer))
            elif not (answer.query_error and record.active):
                polled.append(record)
        return polled

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        facts = AdoptedFacts.of(record)
        # The id may be another job's by now, unless the queue has just listed this one.
        _, answer = self._answers.get(facts.job_id, (0, Description({})))
        if facts.job_id not in answer.rows:
            answer = self._describe({facts.job_id: self._depth(record)}, 0)
        if answer.query_error:
            raise HpckitError(f"{self._profile.name}'s scheduler doesn't answer, so nothing was cancelled")
        record, chosen = self._updated(record, answer), {job.point for job in jobs}
        points = {job.point for job in record.jobs if job.state.active and (job.point in chosen or None in chosen)}
        if not points:
            return
        is_all = facts.element is None and all(job.point in points for job in record.jobs if job.state.active)
        # A point that was named alone stays alone, in case the array has more than is known.
        whole = is_all and (len(points) > 1 or None in points)
        targets = [self._scheduler.cancel_target(facts.job_id, "", point) for point in ([None] if whole else points)]
        self._ask(f'scheduler_cancel {shell.join(targets)} || exit\nrm -f "$(answer_file adopted)"')
        self._cancelled[facts.job_id] |= points
        self._answers.pop(facts.job_id, None)

    def _updated(self, record: Record, answer: Description) -> Record:
        facts = AdoptedFacts.of(record)
        rows, cancelled = answer.rows[facts.job_id], self._cancelled[facts.job_id]
        if not facts.submitted:  # It was queued as its record was made, unlike other jobs that have had its id.
            record, queued = facts._replace(skew=answer.skew).stored_in(record), record.created - answer.skew
            rows = [row for row in rows if row.restarts or abs(row.submitted - queued) < _QUEUEING_SECONDS]
        return states.updated(record, rows, grace=self._scheduler.missing_grace_seconds, cancelled=cancelled)

    def _describe(self, depths: Mapping[str, str], max_age: int) -> Description:
        jobs = "\n".join(f"{job_id} {depth}" for job_id, depth in depths.items())
        # The answer is kept in the work folder, which someone who has never submitted lacks.
        room = '(umask 077 && mkdir -p "$workdir") 2>/dev/null\n' if self._interval else ""
        request = (
            f'{room}echo @@queue\nqueue {max_age} {shell.quote(jobs)} adopted describe_jobs\necho "@@now $(date +%s)"'
        )
        found = read(self._ask(request).decode(errors="replace"), self._scheduler, list(depths))
        self._answers |= dict.fromkeys(depths, (time.monotonic() - found.age, found))
        return found

    def _depth(self, record: Record) -> str:
        """How much `describe_jobs` has to find out. By the alphabet, the deepest comes first."""
        facts = AdoptedFacts.of(record)
        lacks_range = self.adoption.loses_elements and record.steps[0].array and facts.range_known is None
        if facts.output is None or lacks_range:
            return "find"
        return "open" if any(job.state.active or job.state is State.UNKNOWN for job in record.jobs) else "over"
