"""Works out jobs' states. The master has no failed state, and gives a killed command the status of a success."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from hpckit import feedback
from hpckit.backends import judge
from hpckit.backends.determined import launch
from hpckit.backends.determined.launch import Mark
from hpckit.backends.determined.master import ApiError, Json, Master, parse_time
from hpckit.backends.determined.tasklog import TaskLog
from hpckit.backends.evidence import Evidence, Receipt, Verdict
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.records import Job, Record
from hpckit.schedulers.base import Row
from hpckit.states import State

_WAITS = {"QUEUED": "waits for slots", "PULLING": "its image is being pulled", "STARTING": "starting"}
_GOING_ON = ("running", "retrying")


class Tasks:
    """The user's tasks at one moment. The master lists a finished one for a day, or until it restarts."""

    def __init__(self, master: Master, kinds: Collection[str]) -> None:
        self._master = master
        self._listed: dict[Mark, Json] = {}
        for kind in kinds:
            for task in master.every(kind, users=master.user):
                if task.get("username") == master.user and (mark := Mark.parse(task.get("description", ""))):
                    self._listed[mark] = task | {"kind": kind}

    def runs(self) -> set[str]:
        return {mark.run for mark in self._listed}

    def stored(self, run: str, profile: Profile, *, newer_than: int = 0) -> Record | None:
        """The run as its latest submission describes it."""
        marks = [mark for mark in self._listed if mark.run == run and mark.submission > newer_than]
        task = self._listed[max(marks)] if marks else None
        if not (task and (found := self._master.find(f"{task['kind']}/{task['id']}"))):
            return None
        try:
            return launch.unpack_record(run, found.get("config") or {}, clusters.freeze(profile))
        except HpckitError as error:
            feedback.warn(str(error))
            return None

    def update(self, record: Record, killed: Collection[str]) -> None:
        """A final state is kept, so it is known long after the master has forgotten the task.

        The `killed` tasks, which this process has just cancelled, are surely over.
        """
        before = record.places()
        if resumed := self.stored(record.id, record.profile, newer_than=record.submissions[-1].number):
            record.submissions = resumed.submissions
        places = record.places()
        jobs = [
            job
            if places.get(job.key) == before.get(job.key)
            else Job(step=job.step, point=job.point, params=job.params)
            for job in record.jobs or record.fresh_jobs()
        ]
        open_jobs = [job for job in jobs if job.state.active or job.state is State.UNKNOWN]
        judged = {job.key: job for job in self._judged(record, open_jobs)} if open_jobs else {}
        for job in judged.values():
            if job.state is State.UNKNOWN and job.scheduler_id in killed:
                judged[job.key] = replace(job, state=State.CANCELLED, reason="")
        record.jobs, record.settled = [judged.get(job.key, job) for job in jobs], True

    def _judged(self, record: Record, jobs: Sequence[Job]) -> Iterator[Job]:
        now, places = int(time.time()), record.places()
        # What the master has just said is the last word, whatever the agents' clocks show.
        evidence = Evidence(now, present={record.id}, asked=2**62)
        evidence.receipts[record.id] = {each.number: Receipt(int(each.created)) for each in record.submissions}
        ends: dict[tuple[str, int], float] = {}
        for job in (job for job in jobs if job.key in places):
            place = places[job.key]
            listed = self._listed.get(Mark.of(record, place))
            if task := listed["id"] if listed else job.scheduler_id:
                allocation = self._allocation(task, listed)
                evidence.queue.rows[place.tag, place.slot], verdict = self._ask_about(task, listed, allocation)
                evidence.verdicts |= {f"{record.id}/steps/{job.step}/{job.key[1]}": verdict} if verdict else {}
                ends |= {job.key: parse_time(end).timestamp()} if (end := allocation.get("endTime")) else {}
        attempts = {job.key: job.attempt for job in jobs}
        for job in judge.judge(replace(record, jobs=jobs), evidence, patience=0):
            ended = job.ended or (ends.get(job.key) if job.started else None)  # A kill leaves no verdict.
            yield replace(job, attempt=max(job.attempt, attempts[job.key]), ended=ended)

    def _allocation(self, task: str, listed: Json | None) -> Json:
        """It says how a task ended, and is kept for good. Masters before 0.26 don't serve it."""
        if listed and listed["state"] != "STATE_TERMINATED":
            return {}
        return (self._master.find(f"allocations/{task}.1") or {}).get("allocation") or {}

    def _ask_about(self, task: str, listed: Json | None, allocation: Json) -> tuple[Row, Verdict | None]:
        state = (listed or allocation).get("state", "TERMINATED").removeprefix("STATE_")
        if state in _WAITS:
            return Row(State.PENDING, task, _WAITS[state]), None
        try:
            verdicts, failure = TaskLog(self._master, task).last_words()
        except ApiError as error:
            if error.status != 404:
                raise
            return Row(State.UNKNOWN, task, "the master doesn't know this task"), None
        if state != "TERMINATED" and not allocation.get("endTime"):
            # An ending counts only once the task is over, since only then has all of its log arrived.
            return Row(State.RUNNING, task), next((each for each in verdicts if each.event in _GOING_ON), None)
        return _ending(task, allocation, (listed or {}).get("exitStatus") or "", failure), next(iter(verdicts), None)


def _ending(task: str, allocation: Json, exit_status: str, failure: str) -> Row:
    """What the master alone can tell. Only the supervisor's verdict can say that a job completed."""
    words = allocation.get("exitReason") or exit_status
    match = re.search(r"\(exit code (\d{1,3})\)", words)
    code = allocation.get("statusCode") or (int(match[1]) if match else None)
    if failure:
        return Row(State.FAILED, task, failure, code)
    if words.startswith(("allocation killed", "allocation aborted", "allocation stopped after")):
        return Row(State.CANCELLED, task, "" if "user requested" in words else words)
    if missing := re.search(r"bind source path does not exist: (.+)", words):
        return Row(State.FAILED, task, f"the agent has no {missing[1]} to mount; check inputs, bind_mounts and workdir")
    if words.startswith("allocation preempted"):
        return Row(State.PREEMPTED, task, words)
    if code or "fail" in words or "crashed" in words:
        return Row(State.FAILED, task, words, code)
    return Row(State.UNKNOWN, task, "it ended without a verdict")
