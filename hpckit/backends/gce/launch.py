"""Puts a submission into the bucket and creates its VM, once."""

from __future__ import annotations

import io
import json
import tarfile
import uuid
import zipfile
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryFile

from hpckit import feedback, shell
from hpckit.backends import bundle
from hpckit.backends.base import Order, Origin, RefusedError, UnsureError
from hpckit.backends.gce import checks, inputs, request
from hpckit.backends.gce.api import CONFLICT, NOT_FOUND, Api, GoogleError, Json, LoginError
from hpckit.backends.gce.layout import vm_name
from hpckit.errors import HpckitError, InputError, UnreachableError

_NO_CAPACITY = ("ZONE_RESOURCE_POOL_EXHAUSTED", "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS")


def submit(api: Api, order: Order) -> None:
    record, profile, number = order.record, order.plan.profile, order.submission.number
    if order.after:
        problem = f"--after: {profile.name} can't honour it: a VM would cost money while it waits"
        raise InputError(problem, f"run `hpckit wait {order.after[0].id}` first")
    zones = checks.usable_zones(api, order.plan)
    summary = checks.summary(order.plan, zones)
    if order.yes:
        feedback.note(summary)
    elif not feedback.confirm(f"{summary}\nCreate it?"):
        raise HpckitError(f"{summary}\nIt was not created.", "add --yes to create it without being asked")

    folder = api.layout.folder(record.id)
    if number > 1 and not api.facts(f"{folder}/run.json"):
        raise HpckitError(f"the run's folder is gone: {folder}")
    placed = inputs.place(api, order.plan)
    order.record_intent()
    if not api.create(f"{folder}/submission-{number}.json", json.dumps(order.submission.to_json()).encode()):
        raise HpckitError(f"another command has just resumed {record.id}", f"see `hpckit status {record.id}`")
    try:
        _upload(api, order, f"{folder}/submissions/{number}", placed)
        api.write(f"{folder}/run.json", json.dumps(record.to_json()).encode())
        _create(api, order, zones)
    except HpckitError as error:
        # Where the outcome is open, the poll that follows settles it.
        if not (isinstance(error, UnsureError) or (isinstance(error, UnreachableError) and error.maybe_sent)):
            with suppress(HpckitError):
                _undo(api, folder, number)
        raise
    record.dir = folder
    record.jobs = [replace(job, scheduler_id=vm_name(record.id, number)) for job in record.jobs]


def _upload(api: Api, order: Order, home: str, placed: Json) -> None:
    (step,), record, code = order.plan.steps, order.record, order.code
    if isinstance(code, Origin):
        frozen = f"{api.layout.folder(code.run.id)}/submissions/{code.number}/code.tar"
        try:
            api.copy(frozen, f"{home}/code.tar")
        except GoogleError as error:
            if error.status != NOT_FOUND:
                raise
            raise HpckitError(f"the frozen code is gone: {frozen}", "add --fresh-code") from None
    elif code:
        with TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as tar:
                code.add_to(tar, "code", whole=True)
            file.seek(0)
            api.write(f"{home}/code.tar", file)
    scripts = io.BytesIO()
    bundle.write(replace(order, code=None), scripts)
    settings = {
        "storage": api.layout.storage,
        "folder": api.layout.folder(record.id),
        "run": record.id,
        "submission": order.submission.number,
        "vm": vm_name(record.id, order.submission.number),
        "step": step.name,
        "has_code": bool(code),
        "inputs": placed,
        "keep_alive": step.keep_alive.seconds if step.keep_alive else 0,
    }
    api.write(f"{home}/bundle.tar", scripts.getvalue())
    api.write(f"{home}/settings.json", json.dumps(settings).encode())
    api.write(f"{home}/agent.pyz", _agent())


def _agent() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("__main__.py", "from agent.job import main\n\nmain()\n")
        for name in ("agent/__init__.py", "agent/bucket.py", "agent/job.py", "agent/mirror.py"):
            archive.writestr(name, shell.source(f"backends/gce/{name}"))
    return packed.getvalue()


def _create(api: Api, order: Order, zones: list[str]) -> None:
    profile = order.plan.profile
    for zone in zones:
        feedback.note(f"Creating the VM in {zone}.")
        if not (errors := _insert(api, order, zone)):
            return
        if quota := next((error for error in errors if error.get("code") == "QUOTA_EXCEEDED"), None):
            fix = "ask for more under IAM & Admin > Quotas; a new project often has 0 of GPUS_ALL_REGIONS"
            raise HpckitError(f"project {profile.gce.project} is out of quota: {_quota(quota)}", fix)
        if not any(error.get("code") in _NO_CAPACITY for error in errors):
            raise RefusedError(profile, "\n".join(error.get("message") or error["code"] for error in errors))
        feedback.note(f"{zone} has no capacity for it just now.")
    raise HpckitError(
        f"there is no capacity for this VM in {' or '.join(zones)}", "try later, or add more zones to the profile"
    )


def _insert(api: Api, order: Order, zone: str) -> list[Json]:
    """The errors, if the VM surely wasn't made."""
    run, submission = order.record.id, order.submission
    body = request.instance(order.plan.steps[0], order.plan.profile, zone, run, submission.number)
    # Google answers a repeated id with the first operation. A refused resume's number is used again, but not its time.
    request_id = uuid.uuid5(uuid.NAMESPACE_URL, f"{body['name']} {submission.created} {zone}")
    operation = None
    try:
        operation = api.compute("POST", f"{api.layout.project}/zones/{zone}/instances", body, requestId=str(request_id))
        return api.finish(zone, operation)
    except (GoogleError, UnreachableError) as error:
        if not operation and isinstance(error, GoogleError) and error.status != CONFLICT:
            return [{"code": "QUOTA_EXCEEDED" if "Quota '" in error.words else "", "message": error.words}]
        if not operation and isinstance(error, LoginError):
            raise
        raise UnsureError(f"Compute Engine didn't confirm the VM: {error.problem}") from None


def _quota(error: Json) -> str:
    """Google's message names the quota, and the details say under which name the console lists it."""
    names = [each["quotaInfo"].get("limitName") for each in error.get("errorDetails", ()) if "quotaInfo" in each]
    return " ".join([*error.get("message", "").split(), *(f"({name})" for name in names if name)])


def _undo(api: Api, folder: str, number: int) -> None:
    for name, _ in list(api.objects(folder)):
        if number == 1 or name.startswith((f"submissions/{number}/", f"submission-{number}.")):
            api.remove(f"{folder}/{name}")
