"""What is sent to start a job: its task config, marked so that it can be found again, and its files."""

from __future__ import annotations

import base64
import io
import json
import posixpath
import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from hpckit import shell
from hpckit.backends import bundle
from hpckit.backends.base import Order
from hpckit.backends.determined import request
from hpckit.backends.determined.master import Json
from hpckit.backends.determined.request import CONTEXT, Site
from hpckit.errors import HpckitError, InputError
from hpckit.records import Job, Place, Record

_FOLDER = ".hpckit"
_START = f"{CONTEXT}/{_FOLDER}/start.sh"
_MOST_BYTES = 70 << 20  # The master takes 96 MiB in one message, and hands the files on in base64.
_RECORD = "HPCKIT_RECORD="
_MOST_RECORD_BYTES = 100_000  # Linux takes 128 KiB in one variable.
_MARK = re.compile(r" \[hpckit (\w+)/(\d{1,9})/(\d{1,9})/(\d{1,10})\]\Z", re.ASCII)


class Mark(NamedTuple):
    """Ends a task's description, the only text of its own that the master lists."""

    run: str
    submission: int
    batch: int
    slot: int

    @classmethod
    def of(cls, record: Record, place: Place) -> Mark:
        return cls(record.id, place.submission, place.batch, place.slot)

    @classmethod
    def parse(cls, description: str) -> Mark | None:
        match = _MARK.search(description)
        return cls(match[1], int(match[2]), int(match[3]), int(match[4])) if match else None


def kind(record: Record) -> str:
    """Only a shell can be entered, so live work runs as one."""
    return "shells" if "live" in record.labels else "commands"


def bodies(order: Order, site: Site, placed: Mapping[str, str]) -> list[tuple[Job, Json]]:
    """The launch request for each job of the submission. `placed` has the inputs that lie in the work folder."""
    record, places = order.record, order.record.places()
    stream = io.BytesIO()
    bundle.write(order, stream, whole=True)  # What the work folder has kept can't be asked beforehand.
    if stream.tell() > _MOST_BYTES:
        problem = f"the code is {stream.tell() >> 20} MiB when packed, and Determined takes {_MOST_BYTES >> 20}"
        raise InputError(f"{order.plan.request.source}: {problem}", "list data under inputs, or use code.exclude")
    files = [
        _file(_FOLDER, None),
        _file(f"{_FOLDER}/bundle.tar", stream.getvalue()),
        _file(f"{_FOLDER}/relay.py", shell.source("backends/determined/relay.py").encode()),
    ]
    files += [hook(f"bash {_START}")] if kind(record) == "shells" else []
    packed, found = _pack(record), []
    for job in record.jobs:
        place = places[job.key]
        if place.submission != order.submission.number:
            continue
        config = request.task_config(order.plan, order.plan.step(job.step), site)
        name = f"/{job.point}" if job.point is not None else ""
        config["description"] += f"{name} [hpckit {'/'.join(map(str, Mark.of(record, place)))}]"
        config["environment"].setdefault("environment_variables", []).extend([f"HPCKIT_SLOT={place.slot}", *packed])
        config |= {"entrypoint": ["bash", _START]} if kind(record) == "commands" else {}
        start = _start(order, site, placed, config) + f"start_job {job.step} {place.batch}\n"
        own = _file(f"{_FOLDER}/start.sh", start.encode(errors="surrogateescape"))
        found.append((job, {"config": config, "files": [*files, own]}))
    return found


def hook(command: str) -> Json:
    """A shell's entrypoint is always sshd, but it sources this file first. The shell then ends with the command."""
    return _file("startup-hook.sh", f"(set +ex; {command}; kill $$) </dev/null &\n".encode())


def unpack_record(run: str, config: Json, frozen_profile: str) -> Record:
    """The run that a task belongs to, for a machine that didn't submit it."""
    variables = (config.get("environment") or {}).get("environment_variables") or []
    if isinstance(variables, dict):  # The master keeps a list for each kind of device.
        variables = variables.get("cpu") or []
    try:
        packed = next(variable for variable in variables if variable.startswith(_RECORD))
        text = zlib.decompressobj().decompress(base64.b64decode(packed.removeprefix(_RECORD)), 64 << 20)
        first, *submissions = text.decode().splitlines()
    except (StopIteration, ValueError, zlib.error):
        raise HpckitError(f"the master has no record of run {run}; it is left out") from None
    return Record.parse(run, first, submissions, frozen_profile)


def _pack(record: Record) -> list[str]:
    lines = map(json.dumps, [record.to_json(), *(each.to_json() for each in record.submissions)])
    packed = base64.b64encode(zlib.compress("\n".join(lines).encode())).decode()
    return [_RECORD + packed] if len(packed) < _MOST_RECORD_BYTES else []


def _start(order: Order, site: Site, placed: Mapping[str, str], config: Json) -> str:
    workdir, record = shell.quote(site.workdir), order.record
    places = (posixpath.relpath(mount["container_path"], CONTEXT) for mount in config["bind_mounts"])
    mounted = [name for name in places if not name.startswith("..")]
    inputs = {name: shell.quote(f"{CONTEXT}/{name}") for name in mounted if name in order.plan.inputs}
    lines = [
        shell.source(*bundle.LIBRARY, "backends/determined/start.sh"),
        f"workdir={workdir}; run=$workdir/runs/{record.id}; home=$run/submissions/{order.submission.number}",
        "prepare() {",
        bundle.preparation(order, workdir, inputs | dict(placed)),
        *(f"link_mount {shell.quote(name)}" for name in mounted if name not in inputs),
        "}\n",
    ]
    return "\n".join(lines)


def _file(path: str, content: bytes | None) -> Json:
    """A folder, where there is no content. The types are those of tar."""
    what = {"type": ord("5"), "mode": 0o755} if content is None else {"type": ord("0"), "mode": 0o644}
    return {
        "path": path,
        **what,
        "content": base64.b64encode(content or b"").decode(),
        "mtime": "0",
        "uid": 0,
        "gid": 0,
    }
