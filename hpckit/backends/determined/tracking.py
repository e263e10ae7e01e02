"""Works out jobs' states. The master has no failed state, and gives a killed command the status of a success."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from hpckit import feedback
from hpckit.backends.determined import launch
from hpckit.backends.determined.api import DeterminedApi, parse_time
from hpckit.backends.determined.launch import Mark
from hpckit.backends.determined.tasklog import TaskLog
from hpckit.backends.rest import ApiError, Json
from hpckit.backends.status import reconcile
from hpckit.backends.status.report import StatusReport
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.records import Job, Record
from hpckit.runtime.protocol import ONGOING, Receipt, Verdict
from hpckit.schedulers.base import SchedulerStatus
from hpckit.states import State

_WAITS = {"QUEUED": "waits for slots", "PULLING": "its image is being pulled", "STARTING": "starting"}


class Tasks:
    """The user's tasks at one moment. The master lists a finished one for a day, or until it restarts."""

    def __init__(self, api: DeterminedApi, kinds: Collection[str]) -> None:
        self._api = api
        self._listed: dict[Mark, Json] = {}
        for kind in kinds:
            for task in api.every(kind, users=api.user):
                if task.get("username") == api.user and (mark := Mark.parse(task.get("description", ""))):
                    self._listed[mark] = task | {"kind": kind}

    def runs(self) -> set[str]:
        return {mark.run for mark in self._listed}

    def stored(self, run: str, profile: Profile, *, newer_than: int = 0) -> Record | None:
        """The run as its latest submission describes it."""
        marks = [mark for mark in self._listed if mark.run == run and mark.submission > newer_than]
        task = self._listed[max(marks)] if marks else None
        if not (task and (found := self._api.find(f"{task['kind']}/{task['id']}"))):
            return None
        try:
            return launch.unpack_record(run, found.get("config") or {}, clusters.freeze(profile))
        except HpckitError as error:
            feedback.warn(str(error))
            return None

    def updated(self, record: Record, killed: Collection[str]) -> Record:
        """A final state is kept, so it is known long after the master has forgotten the task.

        The `killed` tasks, which this process has just cancelled, are surely over.
        """
        if resumed := self.stored(record.id, record.profile, newer_than=record.submissions[-1].number):
            record = reconcile.catch_up(record, resumed)
        jobs = record.jobs or record.fresh_jobs()
        open_jobs = [job for job in jobs if job.state.active or job.state is State.UNKNOWN]
        reconciled = {job.key: job for job in self._reconciled(record, open_jobs)} if open_jobs else {}
        for job in reconciled.values():
            if job.state is State.UNKNOWN and job.scheduler_id in killed:
                reconciled[job.key] = replace(job, state=State.CANCELLED, reason="")
        return replace(record, jobs=[reconciled.get(job.key, job) for job in jobs], submit_resolved=True)

    def _reconciled(self, record: Record, jobs: Sequence[Job]) -> Iterator[Job]:
        now, slots = int(time.time()), record.array_slots()
        # The master's answer counts as the newest, whatever the agents' clocks show.
        report = StatusReport(now, present={record.id}, asked=2**62)
        report.receipts[record.id] = {each.number: Receipt(int(each.created)) for each in record.submissions}
        ends: dict[tuple[str, int], float] = {}
        for job in (job for job in jobs if job.key in slots):
            slot = slots[job.key]
            listed = self._listed.get(Mark.of(record, slot))
            if task := listed["id"] if listed else job.scheduler_id:
                allocation = self._allocation(task, listed)
                report.queue.rows[slot.tag, slot.array_index], verdict = self._ask_about(task, listed, allocation)
                report.verdicts |= {f"{record.id}/steps/{job.step}/{job.key[1]}": verdict} if verdict else {}
                with suppress(ValueError, OverflowError):  # The API promises only a string, if any.
                    ends[job.key] = parse_time(allocation.get("endTime") or "").timestamp()
        attempts = {job.key: job.attempt for job in jobs}
        for job in reconcile.reconcile(replace(record, jobs=jobs), report, grace=0):
            ended = job.ended or (ends.get(job.key) if job.started else None)  # A kill leaves no verdict.
            yield replace(job, attempt=max(job.attempt, attempts[job.key]), ended=ended)

    def _allocation(self, task: str, listed: Json | None) -> Json:
        """It says how a task ended, and is kept for good. Masters before 0.26 don't serve it."""
        if listed and listed["state"] != "STATE_TERMINATED":
            return {}
        return (self._api.find(f"allocations/{task}.1") or {}).get("allocation") or {}

    def _ask_about(self, task: str, listed: Json | None, allocation: Json) -> tuple[SchedulerStatus, Verdict | None]:
        state = (listed or allocation).get("state", "TERMINATED").removeprefix("STATE_")
        if state in _WAITS:
            return SchedulerStatus(State.PENDING, task, _WAITS[state]), None
        try:
            verdicts, failure = TaskLog(self._api, task).verdicts()
        except ApiError as error:
            if error.status != 404:
                raise
            return SchedulerStatus(State.UNKNOWN, task, "the master doesn't know this task"), None
        if state != "TERMINATED" and not allocation.get("endTime"):
            # An ending counts only once the task is over, since only then has all of its log arrived.
            ongoing = (each for each in verdicts if each.event in ONGOING)
            return SchedulerStatus(State.RUNNING, task), next(ongoing, None)
        return _ending(task, allocation, (listed or {}).get("exitStatus") or "", failure), next(iter(verdicts), None)


def _ending(task: str, allocation: Json, exit_status: str, failure: str) -> SchedulerStatus:
    """What the master alone can tell. Only the supervisor's verdict can say that a job completed."""
    reason = allocation.get("exitReason") or exit_status
    match = re.search(r"\(exit code (\d{1,3})\)", reason)
    code = allocation.get("statusCode") or (int(match[1]) if match else None)
    if failure:
        return SchedulerStatus(State.FAILED, task, failure, code)
    if reason.startswith(("allocation killed", "allocation aborted", "allocation stopped after")):
        return SchedulerStatus(State.CANCELLED, task, "" if "user requested" in reason else reason)
    if missing := re.search(r"bind source path does not exist: (.+)", reason):
        problem = f"the agent has no {missing[1]} to mount; check inputs, bind_mounts and workdir"
        return SchedulerStatus(State.FAILED, task, problem)
    if reason.startswith("allocation preempted"):
        return SchedulerStatus(State.PREEMPTED, task, reason)
    if code or "fail" in reason or "crashed" in reason:
        return SchedulerStatus(State.FAILED, task, reason, code)
    return SchedulerStatus(State.UNKNOWN, task, "it ended without a verdict")
