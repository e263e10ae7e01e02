"""Finds out what has become of runs, from their VMs, the bucket and Compute Engine's operations."""

import json
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hpckit import feedback, threads
from hpckit.backends.gce.agent.visits import UNSAVED
from hpckit.backends.gce.agent.work_folder import is_half_deleted
from hpckit.backends.gce.api import NOT_FOUND, GoogleApi
from hpckit.backends.gce.layout import FOLDER_LABEL, RUN_LABEL, USER_LABEL, VOID, vm_name
from hpckit.backends.gce.options import GceOptions
from hpckit.backends.rest import ApiError, Json
from hpckit.backends.status import reconcile
from hpckit.backends.status.report import StatusReport
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.records import Record
from hpckit.runtime.protocol import ENDINGS, Receipt, Verdict
from hpckit.schedulers.base import SchedulerStatus
from hpckit.states import State

# What took a VM away, the most telling first.
_CAUSES = {
    "compute.instances.preempted": (State.PREEMPTED, "Compute Engine took the Spot VM back"),
    "compute.instances.deferredDelete": (State.TIMEOUT, "Compute Engine deleted the VM at its own limit"),
    "compute.instances.terminateOnHostMaintenance": (State.PREEMPTED, "the VM was stopped for host maintenance"),
    "compute.instances.hostError": (State.FAILED, "the VM's host failed"),
}


class Vm(NamedTuple):
    name: str
    path: str
    zone: str
    status: str
    run: str
    user: str
    own: bool  # Not a colleague's who shares the work folder.

    @property
    def submission(self) -> int:
        return int(self.name.rpartition("-")[2])

    @property
    def stopped(self) -> bool:
        return self.status in ("STOPPED", "TERMINATED")


class VmTracker:
    def __init__(self, api: GoogleApi, profile: Profile, annotations: dict[str, str]) -> None:
        self._api, self._layout, self._profile, self._annotations = api, api.layout, profile, annotations

    def vms(self) -> list[Vm]:
        """Those of this work folder, in every zone."""
        owner, found = self._layout.owner, []
        wanted = f"labels.{FOLDER_LABEL} = {owner[FOLDER_LABEL]}"
        for page in self._api.compute_pages(f"{self._layout.project}/aggregated/instances", filter=wanted):
            for scope, held in page.get("items", {}).items():
                for vm in held.get("instances", ()):
                    labels, zone = vm["labels"], scope.removeprefix("zones/")
                    run, user = labels.get(RUN_LABEL, ""), labels.get(USER_LABEL, "")
                    path = f"{self._layout.project}/zones/{zone}/instances/{vm['name']}"
                    found.append(Vm(vm["name"], path, zone, vm["status"], run, user, user == owner[USER_LABEL]))
        return found

    def poll(self, records: Sequence[Record]) -> list[Record]:
        vms = self.vms()  # Before the verdicts, so that a job that ends meanwhile is missed by neither.
        polled = threads.fan_out(lambda record: self._updated(record, vms), records, limit=8)
        # Compute Engine's limit doesn't count while a VM is stopped, and its disk is billed all the while.
        for vm in (vm for vm in vms if vm.own and vm.stopped):
            try:
                self._api.delete_resource(vm.path)
            except ApiError as error:
                feedback.warn(f"{vm.name} in {vm.zone} has stopped, and can't be deleted: {error.message}")
        return polled

    def discover(self, known: Collection[str]) -> Iterator[Record]:
        for name, _ in self._api.objects(self._layout.workdir, deep=False):
            if (run := name[:-1]).isalnum() and name.endswith("/") and run not in known:
                names = dict(self._api.objects(self._layout.folder(run), deep=False))
                try:
                    yield from [self._read(run, names)] if "run.json" in names else []
                except HpckitError as error:
                    feedback.warn(str(error))

    def orphaned_vms(self) -> dict[str, str]:
        """This user's VMs that run no job, and why not."""
        own = (vm for vm in self.vms() if vm.own and vm.status != "STOPPING")
        return {vm.name: f"a VM in {vm.zone}: {why}" for vm in own if (why := self._why_idle(vm))}

    def last_event(self, vm: Vm) -> str:
        """Of the last verdict, if this VM has sent it."""
        verdict = self._verdict(self._layout.folder(vm.run))
        return verdict.event if verdict and verdict.job_id == vm.name else ""

    def is_superseded(self, vm: Vm) -> bool:
        """Whether its run has been resumed since."""
        return bool(self._api.facts(f"{self._layout.folder(vm.run)}/submission-{vm.submission + 1}.json"))

    def _why_idle(self, vm: Vm) -> str:
        folder, number = self._layout.folder(vm.run), vm.submission
        if vm.stopped or vm.status == "SUSPENDED":
            return "it has stopped, and its disk is still billed"
        if not self._api.facts(f"{folder}/run.json"):
            return "its run's folder is gone"
        if (visit := self._api.read(f"{folder}/visit-{number}")).startswith(UNSAVED):
            return "its job is over, but it holds files that it couldn't upload, and goes only if it can now"
        if self.last_event(vm) in ENDINGS or self.is_superseded(vm):
            return f"its job is over{self._why_held(folder, number, visit)}"
        if self._api.facts(f"{folder}/cancelled-{number}"):
            return "its job was cancelled"
        return "its submission was called off" if self._api.read(f"{folder}/claim-{number}") == VOID else ""

    def _why_held(self, folder: str, number: int, visit: bytes) -> str:
        held = ""
        with suppress(ValueError, LookupError, TypeError):
            if json.loads(self._api.read(f"{folder}/submissions/{number}/settings.json"))["keep_alive"]:
                held = ", but keep_alive holds it"
        return held + ("; someone has entered it, and open shells end with it" if visit else "")

    def _read(self, run: str, names: Collection[str]) -> Record:
        folder = self._layout.folder(run)
        texts = [self._text(f"{folder}/submission-{number}.json") for number in numbers("submission", names)]
        return Record.parse(run, self._text(f"{folder}/run.json"), texts, clusters.freeze(self._profile))

    def _text(self, address: str) -> str:
        return self._api.read(address).decode(errors="replace")

    def _verdict(self, folder: str) -> Verdict | None:
        return Verdict.parse(self._text(f"{folder}/state").rstrip("\n").rpartition("\n")[2])

    def _updated(self, record: Record, vms: Sequence[Vm]) -> Record:
        folder = self._layout.folder(record.id)
        if not record.submit_resolved:
            self._resolve_submit(record, vms)
        names = dict(self._api.objects(folder, deep=False))
        names = {} if is_half_deleted(names) else names
        if "run.json" in names and max(numbers("submission", names), default=0) > record.submissions[-1].number:
            record = reconcile.catch_up(record, self._read(record.id, names))
        if "annotations" in names:
            self._annotations[record.id] = self._text(f"{folder}/annotations")
        void = [n for n in numbers("claim", names) if int(names[f"claim-{n}"]["size"]) == len(VOID)]
        record = record.with_void(void)

        # `asked` stays 0: Compute Engine never starts a job again, and has nothing to add to a verdict.
        report = StatusReport(int(time.time()), present={record.id} if {"run.json", "state"} & names.keys() else set())
        report.cancelled = {f"{record.id} {number} *" for number in numbers("cancelled", names)}
        verdict = self._verdict(folder) if "state" in names else None
        for (step, point), slot in record.array_slots().items():
            name = vm_name(record.id, slot.submission)
            vm = min((vm for vm in vms if vm.name == name), key=lambda vm: vm.status != "RUNNING", default=None)
            if verdict:
                report.verdicts[f"{record.id}/steps/{step}/{point}"] = verdict
            event = verdict.event if verdict and verdict.submission == slot.submission else None
            if status := self._status(record, name, vm, event, claimed=f"claim-{slot.submission}" in names):
                report.queue.rows[slot.tag, slot.array_index] = status
            report.receipts[record.id][slot.submission] = Receipt(int(record.submissions[-1].created))
        return replace(record, dir=folder, submit_resolved=True, jobs=reconcile.reconcile(record, report, grace=0))

    def _resolve_submit(self, record: Record, vms: Sequence[Vm]) -> None:
        """The submitter is gone. If there is no VM, take its claim: one that turns up later then runs nothing."""
        number = record.submissions[-1].number
        if all(vm.name != vm_name(record.id, number) for vm in vms):
            self._api.create(f"{self._layout.folder(record.id)}/claim-{number}", VOID)

    def _status(
        self, record: Record, name: str, vm: Vm | None, event: str | None, *, claimed: bool
    ) -> SchedulerStatus | None:
        """What Compute Engine reports of a job whose last verdict is `event`."""
        if event in ENDINGS:
            return SchedulerStatus(State.UNKNOWN, name)  # The verdict says all.
        if vm and not vm.stopped:
            doing = {"RUNNING": "fetching the job's files" if claimed else "booting"}.get(vm.status, vm.status.lower())
            if event:
                return SchedulerStatus(State.RUNNING, name, "" if vm.status == "RUNNING" else f"its VM is {doing}")
            return SchedulerStatus(State.PENDING, name, f"its VM in {vm.zone} is {doing}")
        operations = list(self._operations(record, name))
        kinds = {operation["operationType"] for operation in operations}
        for kind, (state, reason) in _CAUSES.items():
            if kind in kinds:
                return SchedulerStatus(state, name, reason)
        if event == "stopped":
            return SchedulerStatus(State.CANCELLED, name, "its VM was stopped or deleted from outside hpckit")
        if claimed:
            return SchedulerStatus(State.UNKNOWN, name, "its VM is gone, and left no verdict")
        if not operations:
            return None
        if all("error" in operation for operation in operations):
            error = operations[0]["error"]["errors"][0]
            cause = f"its VM couldn't be made: {error.get('message') or error['code']}"
            return SchedulerStatus(State.FAILED, name, cause)
        if kinds == {"insert"} and not vm:  # It was made after the VMs were listed.
            return SchedulerStatus(State.PENDING, name, "its VM is being made")
        cause = f"its VM went before the job began; may its service account read and write {self._layout.workdir}?"
        return SchedulerStatus(State.FAILED, name, cause)

    def _operations(self, record: Record, name: str) -> Iterator[Json]:
        for zone in GceOptions.of(record.profile).zones:
            path = f"{self._layout.project}/zones/{zone}/operations"
            try:
                for page in self._api.compute_pages(path, filter=f"targetLink eq '.*/instances/{name}'"):
                    yield from page.get("items", ())
            except ApiError as error:
                if error.status not in (400, NOT_FOUND):  # A zone that doesn't exist was passed over at submit.
                    raise


def numbers(kind: str, names: Collection[str]) -> list[int]:
    return [int(match[1]) for name in names if (match := re.fullmatch(rf"{kind}-(\d{{1,9}})(\.json)?", name))]
