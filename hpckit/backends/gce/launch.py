"""Puts a submission and its inputs into the bucket, and creates its VM, once."""

import io
import json
import tarfile
import uuid
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from hpckit import feedback, threads
from hpckit.backends.base import EarlierCode, JobRejectedError, SubmitRequest, UnsureError
from hpckit.backends.gce import checks
from hpckit.backends.gce.api import CONFLICT, GoogleApi, LoginError
from hpckit.backends.gce.layout import USER_LABEL, vm_name
from hpckit.backends.gce.request import inputs, instance
from hpckit.backends.rest import ApiError, Json
from hpckit.backends.staging import bundle
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.formatting import show_count, show_size
from hpckit.plan.steps import Plan
from hpckit.records import CALLS_LABEL, Record
from hpckit.transfer import cache, listing, sources
from hpckit.transfer.listing import FILE, FileEntry

_NO_CAPACITY = ("ZONE_RESOURCE_POOL_EXHAUSTED", "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS")


def submit(api: GoogleApi, request: SubmitRequest) -> Record:
    record, profile, number = request.record, request.plan.profile, request.submission.number
    if request.after:
        problem = f"--after: {profile.name} can't honour it: a VM would cost money while it waits"
        raise InputError(problem, f"run `hpckit wait {request.after[0].id}` first")
    zones = checks.usable_zones(api, request.plan)
    summary = checks.summary(request.plan, zones)
    if request.yes:
        feedback.note(summary)
    elif not feedback.confirm(f"{summary}\nCreate it?"):
        raise HpckitError(f"{summary}\nIt was not created.", "add --yes to create it without being asked")

    folder = api.layout.folder(record.id)
    _require_folder(api, folder, number)
    placed = _place_inputs(api, request.plan)
    request.record_intent(record)
    if not api.create(f"{folder}/submission-{number}.json", json.dumps(request.submission.to_json()).encode()):
        raise HpckitError(f"another command has just resumed {record.id}", f"see `hpckit status {record.id}`")
    try:
        _require_folder(api, folder, number)  # `clean` may have begun meanwhile. From here on, it sees this submission.
        _upload(api, request, f"{folder}/submissions/{number}", placed)
        api.write(f"{folder}/run.json", json.dumps(record.to_json()).encode())
        _create(api, request, zones)
    except HpckitError as error:
        if not error.maybe_sent:  # Otherwise the poll that follows finds out.
            with suppress(HpckitError):
                _undo(api, folder, number)
        raise
    jobs = [replace(job, scheduler_id=vm_name(record.id, number)) for job in record.jobs]
    return replace(record, dir=folder, jobs=jobs)


def _require_folder(api: GoogleApi, folder: str, number: int) -> None:
    if number > 1 and not api.facts(f"{folder}/run.json"):
        raise HpckitError(f"the run's folder is gone: {folder}")


def _place_inputs(api: GoogleApi, plan: Plan) -> Json:
    """For the agent: each input's gs:// address or, if it comes from this machine, what it consists of."""
    placed: Json = {}
    for name, source in inputs(plan).items():
        try:
            placed[name] = source if isinstance(source, str) else _upload_input(api, name, source)
        except OSError as error:
            raise HpckitError(f"inputs.{name}: can't read {error.filename}: {error.strerror}") from None
    return placed


def _upload_input(api: GoogleApi, name: str, path: Path) -> list[tuple[str, str, str]]:
    """Each entry's name, its kind, and its address or link. Each version of a file is an object of its own."""
    files = sources.self_contained(path, name)
    store = f"{api.layout.workdir}/inputs/{cache.key(str(path.resolve()))}"
    held = {f"{store}/{key}": int(facts["size"]) for key, facts in api.objects(store)}

    def address(entry: FileEntry) -> str:
        return f"{store}/{cache.key(entry.path, str(entry.size), str(entry.mtime_ns), str(entry.ctime_ns))}"

    def send(entry: FileEntry) -> None:
        with Path(entry.path).open("rb") as file:
            api.write(address(entry), file if entry.size else b"")
        advance(entry.size)

    due = {address(e): e for e in files.values() if e.kind == FILE and held.get(address(e)) != e.size}.values()
    with feedback.progress("uploading", listing.total_size(due)) as advance:
        threads.fan_out(send, due, limit=8)
    if due:
        feedback.note(f"inputs.{name}: uploaded {show_count(len(due))} ({show_size(listing.total_size(due))})")
    return [(below, e.kind, address(e) if e.kind == FILE else e.link) for below, e in files.items()]


def _upload(api: GoogleApi, request: SubmitRequest, home: str, placed: Json) -> None:
    (step,), record, code = request.plan.steps, request.record, request.code
    if isinstance(code, EarlierCode):
        frozen = f"{api.layout.folder(code.run.id)}/submissions/{code.number}/code.tar"
        if not api.copy(frozen, f"{home}/code.tar"):
            raise HpckitError(f"the frozen code is gone: {frozen}", "add --fresh-code")
    elif code:
        with TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as tar:
                code.add_to(tar, "code", whole=True)
            file.seek(0)
            api.write(f"{home}/code.tar", file)
    scripts = io.BytesIO()
    bundle.write(replace(request, code=None, calls=b""), scripts)
    if request.calls:  # Apart, since the VM of a resume needs it too.
        api.write(f"{home}/calls", request.calls)
    settings = {
        "storage": api.layout.storage,
        "folder": api.layout.folder(record.id),
        "run": record.id,
        "submission": request.submission.number,
        "vm": vm_name(record.id, request.submission.number),
        "user": api.layout.owner[USER_LABEL],
        "step": step.name,
        "has_code": bool(code),
        "has_calls": CALLS_LABEL in record.labels,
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
        for path in sorted(Path(__file__).with_name("agent").glob("*.py")):
            archive.writestr(f"agent/{path.name}", path.read_bytes())
    return packed.getvalue()


def _create(api: GoogleApi, request: SubmitRequest, zones: list[str]) -> None:
    profile = request.plan.profile
    for zone in zones:
        feedback.note(f"Creating the VM in {zone}.")
        if not (errors := _insert(api, request, zone)):
            return
        if quota := next((error for error in errors if error.get("code") == "QUOTA_EXCEEDED"), None):
            fix = "ask for more under IAM & Admin > Quotas; a new project often has 0 of GPUS_ALL_REGIONS"
            raise HpckitError(f"project {api.layout.options.project} is out of quota: {_quota(quota)}", fix)
        if not any(error.get("code") in _NO_CAPACITY for error in errors):
            raise JobRejectedError(profile, "\n".join(error.get("message") or error["code"] for error in errors))
        feedback.note(f"{zone} has no capacity for it just now.")
    raise HpckitError(
        f"there is no capacity for this VM in {' or '.join(zones)}", "try later, or add more zones to the profile"
    )


def _insert(api: GoogleApi, request: SubmitRequest, zone: str) -> list[Json]:
    """The errors, if the VM surely wasn't made."""
    run, submission = request.record.id, request.submission
    body = instance(request.plan.steps[0], request.plan.profile, zone, run, submission.number)
    # Google answers a repeated id with the first operation. A refused resume's number is used again, but not its time.
    request_id = uuid.uuid5(uuid.NAMESPACE_URL, f"{body['name']} {submission.created} {zone}")
    operation = None
    try:
        operation = api.compute("POST", f"{api.layout.project}/zones/{zone}/instances", body, requestId=str(request_id))
        return api.finish(zone, operation)
    except (ApiError, UnreachableError) as error:
        if not operation and isinstance(error, ApiError) and error.status != CONFLICT:
            return [{"code": "QUOTA_EXCEEDED" if "Quota '" in error.message else "", "message": error.message}]
        if not operation and isinstance(error, LoginError):
            raise
        raise UnsureError(f"Compute Engine didn't confirm the VM: {error.problem}") from None


def _quota(error: Json) -> str:
    """Google's message names the quota, and the details say under which name the console lists it."""
    names = [each["quotaInfo"].get("limitName") for each in error.get("errorDetails", ()) if "quotaInfo" in each]
    return " ".join([*error.get("message", "").split(), *(f"({name})" for name in names if name)])


def _undo(api: GoogleApi, folder: str, number: int) -> None:
    for name, _ in list(api.objects(folder)):
        if number == 1 or name.startswith((f"submissions/{number}/", f"submission-{number}.")):
            api.remove(f"{folder}/{name}")
