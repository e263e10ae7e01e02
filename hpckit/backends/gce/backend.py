"""Compute Engine as a backend."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpckit import feedback
from hpckit.backends.base import Backend, Order
from hpckit.backends.gce.api import LOG_IN, Api, GoogleError
from hpckit.backends.gce.layout import vm_name
from hpckit.backends.gce.tracking import Tracker, Vm
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record

if TYPE_CHECKING:
    from hpckit.transfer.engine import Options, Outcome

# Hundreds of lines from the kernel and systemd that tell of nothing wrong.
_ROUTINE = re.compile(r"\s*$|\[ *\d+\.\d+\] (?!.*(?i:panic|error|fail|out of memory))|\[ +OK +\]| +(Start|Mount)ing ")
_ESCAPE = re.compile(r"\x1b\[[\d;?=]*[A-Za-z]|[\0-\t\v-\x1f\x7f]")


class GceBackend(Backend):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._api = Api(profile)
        self._tracker = Tracker(self._api, profile)
        self._serial_ports: dict[str, tuple[Vm, int]] = {}  # By VM, with how far each has been read.

    def test(self, plan: Plan) -> str:
        from hpckit.backends.gce import checks

        return checks.summary(plan, checks.usable_zones(self._api, plan))

    def submit(self, order: Order) -> None:
        from hpckit.backends.gce import launch

        launch.submit(self._api, order)

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        discovered = [] if known is None else list(self._tracker.discover(known))
        self._tracker.update([*records, *discovered])
        return discovered

    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        folder = self._api.layout.folder(record.id)
        if start < 0:
            start = max(0, int((self._api.facts(f"{folder}/log") or {}).get("size", 0)) + start)
        data = self._api.read(f"{folder}/log", start, size) if size else b""
        if not (data or start or self._api.facts(f"{folder}/run.json")):
            raise HpckitError(f"the run's folder is gone: {folder}")
        return start, data

    def read_boot(self, record: Record, job: Job) -> str:
        if not (name := job.scheduler_id):
            return ""
        vm, start = self._serial_ports.get(name) or (self._vm(name), 0)
        if not vm:
            return ""
        text, start = self._serial_port(vm, start)
        self._serial_ports[name] = vm, start
        return text

    def read_notes(self, record: Record, job: Job) -> str:
        vm = self._vm(job.scheduler_id)
        return self._serial_port(vm, -8192)[0] if vm else ""

    def read_metrics(self, record: Record) -> dict[str, bytes]:
        text = self._api.read(f"{self._api.layout.folder(record.id)}/outputs/metrics.json", 0, 1 << 20)
        return {"shared": text} if text else {}

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        # The mark comes first: it tells whoever finds the VM gone why it is.
        for place in record.places().values():
            self._api.write(f"{self._api.layout.folder(record.id)}/cancelled-{place.submission}", b"")
        self.release(record)

    def release(self, record: Record) -> None:
        names = {vm_name(record.id, submission.number) for submission in record.submissions}
        for vm in self._tracker.vms():
            if vm.name in names and vm.status != "STOPPING":
                feedback.note(f"Deleting the VM {vm.name} in {vm.zone}.")
                self._tracker.delete(vm)

    def strays(self) -> dict[str, str]:
        return {vm.name: f"a VM in {vm.zone}: {why}" for vm, why in self._tracker.strays()}

    def remove_stray(self, name: str) -> None:
        if (vm := self._vm(name)) and vm.own:
            self._tracker.delete(vm)

    def fetch(self, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path, options: Options) -> Outcome:
        from hpckit.backends.gce import fetching

        return fetching.fetch(self._api, record, jobs, globs, to, options)

    def login(self) -> str:
        raise InputError(f"{self.profile.name} uses Google's own login", LOG_IN)

    def logout(self) -> str:
        raise InputError(f"{self.profile.name} uses Google's own login", "run `gcloud auth application-default revoke`")

    def close(self) -> None:
        self._api.close()

    def _vm(self, name: str | None) -> Vm | None:
        return next((vm for vm in self._tracker.vms() if vm.name == name), None)

    def _serial_port(self, vm: Vm, start: int) -> tuple[str, int]:
        """Its whole lines from `start` on, and where the next begins."""
        try:
            reply = self._api.compute("GET", f"{self._tracker.path(vm)}/serialPort", start=str(start))
        except GoogleError:  # It isn't ready yet, or it is gone.
            return "", start
        text, _, rest = reply.get("contents", "").rpartition("\n")
        lines = (_ESCAPE.sub("", line) for line in text.split("\n"))
        return "\n".join(line for line in lines if not _ROUTINE.match(line)), int(reply["next"]) - len(rest.encode())


BACKEND = GceBackend
