"""Compute Engine as a backend."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from hpckit import feedback
from hpckit.backends.base import Backend, Login, Machines, SubmitRequest
from hpckit.backends.gce import checks, fetching, launch, leaving
from hpckit.backends.gce.api import LOG_IN, GoogleApi
from hpckit.backends.gce.claims import BucketClaims
from hpckit.backends.gce.cleanup import BucketWorkFolder
from hpckit.backends.gce.layout import vm_name
from hpckit.backends.gce.run_folder import BucketRunFolder
from hpckit.backends.gce.tracking import Vm, VmTracker
from hpckit.backends.rest import ApiError
from hpckit.backends.status import progress
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError, UnsavedError
from hpckit.plan.steps import Plan
from hpckit.records import INTERACTIVE_LABEL, Job, Record
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.target import UrlPlace
from hpckit.transports import Transport

_LOG_OUT = "run `gcloud auth application-default revoke`"
# Hundreds of lines from the kernel and systemd that tell of nothing wrong.
_ROUTINE = re.compile(r"\s*$|\[ *\d+\.\d+\] (?!.*(?i:panic|error|fail|out of memory))|\[ +OK +\]| +(Start|Mount)ing ")
_ESCAPE = re.compile(r"\x1b\[[\d;?=]*[A-Za-z]|[\0-\t\v-\x1f\x7f]")


class GceBackend(Backend):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self.login = Login(partial(self._refuse_login, LOG_IN), partial(self._refuse_login, _LOG_OUT))
        self._api = GoogleApi(profile)
        self._tracker = VmTracker(self._api, profile, self.annotations)
        self.work_folder = partial(BucketWorkFolder, self._api, self._tracker)
        self.claims = partial(BucketClaims, self._api)
        self.machines = Machines(
            self._tracker.orphaned_vms,
            self._remove,
            self._release,
            self._read_boot,
            is_up=partial(leaving.is_up, self._api, self._tracker),
            holds_files=partial(leaving.holds_files, self._api, self._tracker),
            discard=self._discard,
            is_leaving=partial(leaving.is_leaving, self._api, self._tracker),
        )
        self.attach = self._attach
        self._serial_ports: dict[str, tuple[Vm, int]] = {}  # By VM, with how far each has been read.

    def test(self, plan: Plan) -> str:
        return checks.summary(plan, checks.usable_zones(self._api, plan))

    def submit(self, request: SubmitRequest) -> Record:
        if INTERACTIVE_LABEL in request.record.labels:
            from hpckit.backends.gce import gcloud

            gcloud.check_login(self._api.layout.options)
        if request.submission.number > 1:
            leaving.flush(self._api, self._tracker, request.record.id, request.submission.number - 1)
        return launch.submit(self._api, request)

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        discovered = [] if known is None else list(self._tracker.discover(known))
        return list(map(progress.added, self._tracker.poll([*records, *discovered])))

    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        folder = self._api.layout.folder(record.id)
        if start < 0:
            start = max(0, int((self._api.facts(f"{folder}/log") or {}).get("size", 0)) + start)
        data = self._api.read(f"{folder}/log", start, size) if size else b""
        if not (data or start or self._api.facts(f"{folder}/run.json")):
            raise HpckitError(f"the run's folder is gone: {folder}")
        return start, data

    def read_notes(self, record: Record, job: Job) -> str:
        vm = self._vm(job.scheduler_id)
        return self._serial_port(vm, -8192)[0] if vm else ""

    def read_metrics(self, record: Record) -> dict[str, bytes]:
        text = self._api.read(f"{self._api.layout.folder(record.id)}/outputs/metrics.json", 0, 1 << 20)
        return {"shared": text} if text else {}

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        self._mark_cancelled(record)
        self._release(record)

    def fetch(
        self, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path | UrlPlace, options: Options
    ) -> Outcome:
        return fetching.fetch(self._api, record, jobs, globs, to, options)

    def open_folder(self, record: Record) -> BucketRunFolder:
        return BucketRunFolder(self._api, record)

    def close(self) -> None:
        self._api.close()

    def _refuse_login(self, fix: str) -> str:
        raise InputError(f"{self.profile.name} uses Google's own login", fix)

    def _mark_cancelled(self, record: Record) -> None:
        """Before the VM goes: the mark tells whoever finds it gone why it is."""
        for slot in record.array_slots().values():
            self._api.write(f"{self._api.layout.folder(record.id)}/cancelled-{slot.submission}", b"")

    def _discard(self, record: Record) -> None:
        if record.active:
            with suppress(HpckitError):  # The bucket may be what is wrong.
                self._mark_cancelled(record)
        self._release(record, saving=False)

    def _release(self, record: Record, *, saving: bool = True) -> None:
        names, unsaved = {vm_name(record.id, submission.number) for submission in record.submissions}, []
        for vm in self._tracker.vms():
            if vm.name in names and vm.status != "STOPPING":
                try:
                    if saving:
                        self._delete(vm)
                    else:
                        self._api.delete_resource(vm.path)
                    feedback.note(f"Deleting the VM {vm.name} in {vm.zone}.")
                except UnsavedError as error:
                    unsaved.append(str(error))
        if unsaved:
            raise UnsavedError("\n".join(unsaved))

    def _remove(self, name: str) -> None:
        if (vm := self._vm(name)) and vm.own:
            self._delete(vm)

    def _delete(self, vm: Vm) -> None:
        leaving.save(self._api, self._tracker, vm)
        self._api.delete_resource(vm.path)

    def _attach(self, record: Record, job: Job) -> Transport:
        from hpckit.backends.gce import entering

        return entering.attach(self._api, self._tracker, record, job)

    def _read_boot(self, job: Job) -> str:
        if not (name := job.scheduler_id):
            return ""
        vm, start = self._serial_ports.get(name) or (self._vm(name), 0)
        if not vm:
            return ""
        text, start = self._serial_port(vm, start)
        self._serial_ports[name] = vm, start
        return text

    def _vm(self, name: str | None) -> Vm | None:
        return next((vm for vm in self._tracker.vms() if vm.name == name), None)

    def _serial_port(self, vm: Vm, start: int) -> tuple[str, int]:
        """Its whole lines from `start` on, and where the next begins."""
        try:
            reply = self._api.compute("GET", f"{vm.path}/serialPort", start=str(start))
        except ApiError:  # It isn't ready yet, or it is gone.
            return "", start
        text, _, rest = reply.get("contents", "").rpartition("\n")
        lines = (_ESCAPE.sub("", line) for line in text.split("\n"))
        return "\n".join(line for line in lines if not _ROUTINE.match(line)), int(reply["next"]) - len(rest.encode())


BACKEND = GceBackend
