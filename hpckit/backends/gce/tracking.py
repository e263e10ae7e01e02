"""Finds out what has become of runs, from their VMs, the bucket and Compute Engine's operations."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from hpckit import feedback
from hpckit.backends import judge
from hpckit.backends.evidence import Evidence, Receipt, Verdict
from hpckit.backends.gce.api import NOT_FOUND, Api, GoogleError, Json
from hpckit.backends.gce.layout import FOLDER_LABEL, RUN_LABEL, USER_LABEL, VOID, vm_name
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.records import Record
from hpckit.schedulers.base import Row
from hpckit.states import State

_STOPPED = ("STOPPED", "TERMINATED")
_UNENDED = ("running", "retrying", "stopped")
# What took a VM away, the most telling first.
_CAUSES = {
    "compute.instances.preempted": (State.PREEMPTED, "Compute Engine took the Spot VM back"),
    "compute.instances.deferredDelete": (State.TIMEOUT, "Compute Engine deleted the VM at its own limit"),
    "compute.instances.terminateOnHostMaintenance": (State.PREEMPTED, "the VM was stopped for host maintenance"),
    "compute.instances.hostError": (State.FAILED, "the VM's host failed"),
}


class Vm(NamedTuple):
    name: str
    zone: str
    status: str
    run: str
    own: bool  # Not a colleague's who shares the work folder.

    @property
    def stopped(self) -> bool:
        return self.status in _STOPPED


class Tracker:
    def __init__(self, api: Api, profile: Profile) -> None:
        self._api, self._layout, self._profile = api, api.layout, profile

    def vms(self) -> list[Vm]:
        """Those of this work folder, in every zone."""
        owner, found = self._layout.owner, []
        wanted = f"labels.{FOLDER_LABEL} = {owner[FOLDER_LABEL]}"
        for page in self._api.compute_pages(f"{self._layout.project}/aggregated/instances", filter=wanted):
            for scope, held in page.get("items", {}).items():
                for vm in held.get("instances", ()):
                    labels, zone = vm["labels"], scope.removeprefix("zones/")
                    own = labels.get(USER_LABEL) == owner[USER_LABEL]
                    found.append(Vm(vm["name"], zone, vm["status"], labels.get(RUN_LABEL, ""), own))
        return found

    def path(self, vm: Vm) -> str:
        return f"{self._layout.project}/zones/{vm.zone}/instances/{vm.name}"

    def delete(self, vm: Vm) -> None:
        try:
            self._api.compute("DELETE", self.path(vm))
        except GoogleError as error:
            if error.status != NOT_FOUND:
                raise

    def update(self, records: Sequence[Record]) -> None:
        vms = self.vms()  # Before the verdicts, so that a job that ends meanwhile is missed by neither.
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda record: self._update(record, vms), records))
        # Compute Engine's limit doesn't count while a VM is stopped, and its disk is billed all the while.
        for vm in (vm for vm in vms if vm.own and vm.stopped):
            try:
                self.delete(vm)
            except GoogleError as error:
                feedback.warn(f"{vm.name} in {vm.zone} has stopped, and can't be deleted: {error.words}")

    def discover(self, known: Collection[str]) -> Iterator[Record]:
        for name, _ in self._api.objects(self._layout.workdir, deep=False):
            if (run := name[:-1]).isalnum() and name.endswith("/") and run not in known:
                names = dict(self._api.objects(self._layout.folder(run), deep=False))
                try:
                    yield from [self._read(run, names)] if "run.json" in names else []
                except HpckitError as error:
                    feedback.warn(str(error))

    def strays(self) -> Iterator[tuple[Vm, str]]:
        """This user's VMs that run no job, and why not."""
        for vm in (vm for vm in self.vms() if vm.own and vm.status != "STOPPING"):
            folder, number = self._layout.folder(vm.run), vm.name.rpartition("-")[2]
            verdict = self._verdict(folder)
            if vm.stopped or vm.status == "SUSPENDED":
                yield vm, "it has stopped, and its disk is still billed"
            elif not self._api.facts(f"{folder}/run.json"):
                yield vm, "its run's folder is gone"
            elif verdict and verdict.job_id == vm.name and verdict.event not in _UNENDED:
                yield vm, "its job is over"
            elif self._api.facts(f"{folder}/cancelled-{number}"):
                yield vm, "its job was cancelled"
            elif self._api.read(f"{folder}/claim-{number}") == VOID:
                yield vm, "its submission was called off"

    def _read(self, run: str, names: Collection[str]) -> Record:
        folder = self._layout.folder(run)
        texts = [self._text(f"{folder}/submission-{number}.json") for number in _numbers("submission", names)]
        return Record.parse(run, self._text(f"{folder}/run.json"), texts, clusters.freeze(self._profile))

    def _text(self, address: str) -> str:
        return self._api.read(address).decode(errors="replace")

    def _verdict(self, folder: str) -> Verdict | None:
        return Verdict.parse(self._text(f"{folder}/state").rstrip("\n").rpartition("\n")[2])

    def _update(self, record: Record, vms: Sequence[Vm]) -> None:
        folder = self._layout.folder(record.id)
        if not record.settled:
            self._settle(record, vms)
        names = dict(self._api.objects(folder, deep=False))
        if "run.json" in names and max(_numbers("submission", names), default=0) > record.submissions[-1].number:
            record.submissions = self._read(record.id, names).submissions  # Another machine has resumed it.
        void = [n for n in _numbers("claim", names) if int(names[f"claim-{n}"]["size"]) == len(VOID)]
        record.submissions = [each._replace(batches=()) if each.number in void else each for each in record.submissions]

        # `asked` stays 0: Compute Engine never starts a job again, and has nothing to add to a verdict.
        found = Evidence(int(time.time()), present={record.id} if "run.json" in names else set())
        found.cancelled = {f"{record.id} {number} *" for number in _numbers("cancelled", names)}
        verdict = self._verdict(folder) if "state" in names else None
        for (step, point), place in record.places().items():
            name = vm_name(record.id, place.submission)
            vm = min((vm for vm in vms if vm.name == name), key=lambda vm: vm.status != "RUNNING", default=None)
            if verdict:
                found.verdicts[f"{record.id}/steps/{step}/{point}"] = verdict
            event = verdict.event if verdict and verdict.submission == place.submission else None
            if row := self._row(record, name, vm, event, claimed=f"claim-{place.submission}" in names):
                found.queue.rows[place.tag, place.slot] = row
            found.receipts[record.id][place.submission] = Receipt(int(record.submissions[-1].created))
        record.dir, record.settled = folder, True
        record.jobs = judge.judge(record, found, patience=0)

    def _settle(self, record: Record, vms: Sequence[Vm]) -> None:
        """The submitter is gone. If there is no VM, take its claim: one that turns up later then runs nothing."""
        number = record.submissions[-1].number
        if all(vm.name != vm_name(record.id, number) for vm in vms):
            self._api.create(f"{self._layout.folder(record.id)}/claim-{number}", VOID)

    def _row(self, record: Record, name: str, vm: Vm | None, event: str | None, *, claimed: bool) -> Row | None:
        """Compute Engine's word on a job whose last verdict is `event`."""
        if event and event not in _UNENDED:
            return Row(State.UNKNOWN, name)  # The verdict says all.
        if vm and not vm.stopped:
            doing = {"RUNNING": "fetching the job's files" if claimed else "booting"}.get(vm.status, vm.status.lower())
            if event:
                return Row(State.RUNNING, name, "" if vm.status == "RUNNING" else f"its VM is {doing}")
            return Row(State.PENDING, name, f"its VM in {vm.zone} is {doing}")
        operations = list(self._operations(record, name))
        kinds = {operation["operationType"] for operation in operations}
        for kind, (state, reason) in _CAUSES.items():
            if kind in kinds:
                return Row(state, name, reason)
        if event == "stopped":
            return Row(State.CANCELLED, name, "its VM was stopped or deleted from outside hpckit")
        if claimed:
            return Row(State.UNKNOWN, name, "its VM is gone, and left no verdict")
        if not operations:
            return None
        if all("error" in operation for operation in operations):
            error = operations[0]["error"]["errors"][0]
            return Row(State.FAILED, name, f"its VM couldn't be made: {error.get('message') or error['code']}")
        if kinds == {"insert"} and not vm:  # It was made after the VMs were listed.
            return Row(State.PENDING, name, "its VM is being made")
        cause = f"its VM went before the job began; may its service account read and write {self._layout.workdir}?"
        return Row(State.FAILED, name, cause)

    def _operations(self, record: Record, name: str) -> Iterator[Json]:
        for zone in record.profile.gce.zones:
            path = f"{self._layout.project}/zones/{zone}/operations"
            try:
                for page in self._api.compute_pages(path, filter=f"targetLink eq '.*/instances/{name}'"):
                    yield from page.get("items", ())
            except GoogleError as error:
                if error.status not in (400, NOT_FOUND):  # A zone that doesn't exist was passed over at submit.
                    raise


def _numbers(kind: str, names: Collection[str]) -> list[int]:
    return [int(match[1]) for name in names if (match := re.fullmatch(rf"{kind}-(\d{{1,9}})(\.json)?", name))]
