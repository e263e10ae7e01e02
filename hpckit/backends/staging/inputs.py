"""Gets a job's inputs onto the cluster, and says where each lies there. inputs.sh then gives them to the run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hpckit import feedback, shell
from hpckit.backends.base import Backend, EarlierCode, SubmitRequest
from hpckit.errors import InputError
from hpckit.plan import param_paths, urls
from hpckit.records import JobKey, Record
from hpckit.transfer import cache
from hpckit.transfer.listing import FOLDER

# Starts a label for an upload that a resume has replaced, with the last submission that had it.
_REPLACED = "replaced input"


class StagedInput(NamedTuple):
    kind: str  # As `give_input` has it.
    path: str  # Quoted for the shell; it may use `$workdir`.
    linked_version: str = ""  # Of an upload, for a run that links to it and has no copy.
    other_path: str = ""  # What counts if it exists and `path` doesn't.


def stage(request: SubmitRequest, backend: Backend) -> tuple[Record, dict[str, StagedInput]]:
    urls.refuse_bucket_inputs(request.plan.request, request.plan.inputs)
    _refuse_shipped_names(request)
    staged, local = {}, {}
    awaited, makers = {run.id for run in request.after}, {run.id: run for run in request.sources}
    for name, source in request.plan.inputs.items():
        if source.startswith("run:"):
            run, _, path = source.removeprefix("run:").partition("/")
            maker = makers.get(run)
            kind = "later" if run in awaited else "busy" if maker and maker.active else "run"
            places = ['"$workdir"/' + shell.quote(f"runs/{run}/{each}".rstrip("/")) for each in _places(path, maker)]
            staged[name] = StagedInput(kind, places[0], other_path="".join(places[1:]))
        elif source.startswith("local:"):
            local[name] = Path(source.removeprefix("local:"))
        else:
            staged[name] = StagedInput("path", shell.path(source))
    if not local:
        return request.record, staged
    from hpckit.backends.staging import linking

    record, linked = linking.choose(local, request, backend)
    staged |= {name: StagedInput("here", shell.quote(str(local.pop(name)))) for name in linked}
    for name, file in local.items():
        if not (name in request.kept_inputs or file.exists()):
            problem = f"{request.plan.request.source}: inputs.{name}: {file} doesn't exist on this machine"
            raise InputError(problem, "nothing was queued")
    record, uploaded = _upload(local, replace(request, record=record), backend) if local else (record, {})
    return record, staged | uploaded


def point_of(path: str, run: Record) -> tuple[JobKey, str] | None:
    """The point that a path such as `4/last.ckpt` or `train/4/last.ckpt` names, and the rest of the path."""
    swept = {step.name: step for step in run.steps if step.sweep}
    if part := re.fullmatch(r"(?:(?:points/)?([\w-]+)/)?(0|[1-9]\d{0,8})(/.*)?", path, re.ASCII):
        step = swept.get(part[1]) if part[1] else next(iter(swept.values())) if len(swept) == 1 else None
        if step and int(part[2]) in step.points:
            return (step.name, int(part[2])), part[3] or ""
    return None


def labels_as_of(labels: Mapping[str, str], submission: int) -> dict[str, str]:
    """A run's labels, with the uploads that this submission had. A rerun compares this machine's files with those."""
    found = {key: value for key, value in labels.items() if not key.startswith(_REPLACED)}
    replaced = (key.removeprefix(_REPLACED).split(" ", 2)[1:] for key in labels.keys() - found.keys())
    for last, name in sorted(((int(last), name) for last, name in replaced), reverse=True):
        if last >= submission:
            found[f"input {name}"] = f"{last} {labels[f'{_REPLACED} {last} {name}']}"
    return found


def _places(path: str, run: Record | None) -> list[str]:
    """In that run's folder. `4/last.ckpt` is a point's file, or else lies in a shared folder that is called 4."""
    if re.match(r"points/[\w-]+/\d+(/|$)", path):  # As `fetch` names a sweep's files.
        return [path]
    if found := run and point_of(path, run):
        (step, point), rest = found
        return [f"points/{step}/{point}{rest}", f"shared/{path}"]
    return [f"shared/{path}"]


def _refuse_shipped_names(request: SubmitRequest) -> None:
    """Of the inputs that differ between points. inputs.sh sees to the others."""
    if not request.code or isinstance(request.code, EarlierCode):
        return
    for name in {name for step in request.plan.steps for name in step.point_inputs}:
        entry = request.code.files.get(name)
        if entry and (entry.kind != FOLDER or any(path.startswith(f"{name}/") for path in request.code.files)):
            where = request.plan.request.where_input(name)
            raise InputError(f"{where}: inputs.{name}: the code has a file of that name too", "exclude it")


def commands(request: SubmitRequest, sources: Mapping[str, StagedInput]) -> Iterator[str]:
    for name, source in sorted(sources.items()):
        arguments = [
            cache.key(name),
            shell.quote(name),
            str(int(name not in request.kept_inputs)),
            source.kind,
            source.path,
        ]
        yield " ".join(
            ["give_input", *arguments, *(each or "''" for each in (source.linked_version, source.other_path))]
        )


def _upload(paths: dict[str, Path], request: SubmitRequest, backend: Backend) -> tuple[Record, dict[str, StagedInput]]:
    """A resume keeps the run's version. If this machine still has that, it replaces what the site has purged."""
    from hpckit.backends.staging.linking import own_files
    from hpckit.formatting import show_count, show_size
    from hpckit.transfer.datasets import Dataset
    from hpckit.transfer.remote import RemoteFiles

    record, profile, staged = request.record, request.plan.profile, {}
    with RemoteFiles(backend.transport(record, bulk=True), profile.name) as remote:
        for name, path in paths.items():
            key, is_kept = f"inputs.{param_paths.input_name(name)}", name in request.kept_inputs
            data = Dataset(path, own_files(name, path, request, backend)) if path.exists() else None
            label = f"input {name}"  # Holds the last submission's number, and the place of its upload.
            is_linked = is_kept and label not in record.labels
            number, _, earlier = record.labels.get(label, "").partition(" ")
            is_first = request.submission.number == 1  # Then only a rerun has an earlier upload.
            if is_first and data and data.is_version_of(earlier) and earlier != data.store_path:
                feedback.warn(f"{path} differs from the earlier run's input; the new run takes it as it is now")
            # Another machine's resume may have changed it.
            kept = earlier if is_kept and number == str(request.submission.number - 1) else ""
            if data and (not is_kept or is_linked or data.store_path == kept):
                outcome = data.upload(remote, f"{profile.workdir.rstrip('/')}/inputs")
                if outcome.sent:
                    feedback.note(f"{key}: uploaded {show_count(len(outcome.sent))} ({show_size(outcome.size)})")
                kind, kept = "upload", data.store_path
            else:
                kind = "earlier"
                if data and kept:
                    feedback.warn(f"{path} differs from the input that the run keeps; --set {key}=PATH ships it")
            # The login node may mount the work folder under another path than the copy host.
            quoted = '"$workdir"/inputs/' + shell.quote(kept) if kept else "''"
            staged[name] = StagedInput(kind, quoted, (data.linked_version if data else "unknown") if is_linked else "")
            if kept and not is_linked:
                record = replace(record, labels={**record.labels, label: f"{request.submission.number} {kept}"})
            if earlier not in ("", kept) and not is_first:
                record = replace(record, labels={**record.labels, f"{_REPLACED} {number} {name}": earlier})
    return record, staged
