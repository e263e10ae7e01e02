"""Compares a run's job and code with another run's, or with a folder's."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpckit import feedback
from hpckit.backends.base import require_own
from hpckit.config import schema
from hpckit.config.request import Request
from hpckit.config.schema import yaml_writer
from hpckit.errors import HpckitError, InputError
from hpckit.importing import scripts
from hpckit.plan.steps import Plan
from hpckit.records import Record, Submission
from hpckit.runs import finding, planning, stored_code, stored_job, submitting
from hpckit.runs.selection import Selection
from hpckit.transfer.code import patch
from hpckit.transfer.listing import Listing


def lines(first: Selection, other: Selection | Path | None, *, job: bool, code: bool) -> Iterator[bytes]:
    """Without an `other`, it is the folder that the run's code came from."""
    for each in (first, other):
        if isinstance(each, Selection):
            require_own(each.record, "has neither a job file nor frozen code to compare")
    submission = stored_code.submission_of(first)
    if isinstance(other, Selection):
        return _of_runs(first, submission, other, job=job, code=code)
    return _of_run_and_folder(first, submission, other, job=job, code=code)


def _of_run_and_folder(
    first: Selection, submission: Submission, named: Path | None, *, job: bool, code: bool
) -> Iterator[bytes]:
    record, then = first.record, stored_job.plan(first.record, submission)
    own = _own_folder(record, then)
    folder = _folder(record, own, named)
    path = stored_job.file_name(record)
    path = folder / path.relative_to(own) if path and path.is_relative_to(own) else path
    now = _job_now(record, path)
    if job and now:
        old = _job_text(stored_job.request_of(first, submission))
        new = _job_text(now.request).replace(os.fsencode(f"{folder}/"), os.fsencode(f"{own}/"))
        yield from patch.of_texts(old, new, _title(first), os.fsencode(f"job in {path}"))
    if code and job and not submission.code:
        feedback.note(f"Run {record.id} shipped no code, so only its job is compared.")
    elif code:
        stored_code.require_code(record, submission)
        plan, root = now or then, folder / Path(str(then.code.root)).relative_to(own)
        present = submitting.snapshot(replace(plan, code=replace(plan.code, root=str(root))))
        if present and present.id != submission.code:
            with stored_code.files(record, submission) as files:
                yield from patch.of_files(files, present.files)


def _of_runs(first: Selection, submission: Submission, other: Selection, *, job: bool, code: bool) -> Iterator[bytes]:
    sides = [(first, submission), (other, stored_code.submission_of(other))]
    if job:
        old, new = (_job_text(stored_job.request_of(each, sent)) for each, sent in sides)
        yield from patch.of_texts(old, new, _title(first), _title(other))
    if lacking := [each.record.id for each, sent in sides if code and not sent.code]:
        feedback.note(f"Run {lacking[0]} shipped no code, so no code is compared.")
    elif code and sides[0][1].code != sides[1][1].code:
        with ExitStack() as stack:
            files: list[Listing] = [stack.enter_context(stored_code.files(each.record, sent)) for each, sent in sides]
            yield from patch.of_files(*files)


def _folder(record: Record, own: Path, named: Path | None) -> Path:
    """The one that stands for the run's `own` now."""
    if named:
        if not named.is_dir():
            raise InputError(f"there is no folder {named}")
        return named.resolve()
    fix = f"`hpckit diff {record.id} .` compares with this folder"
    if not own.is_dir():
        raise InputError(f"run {record.id} came from {own}, which this machine lacks", fix)
    if not Path(finding.working_directory() or own).is_relative_to(own.resolve()):
        feedback.note(f"Comparing with {own}, where the run came from; {fix}.")
    return own


def _own_folder(record: Record, then: Plan) -> Path:
    """Its code's, or its job file's if the code lay within that."""
    folder = Path(finding.job_folder(record))
    root = Path(then.code.root) if isinstance(then.code.root, str) else folder
    return folder if root.is_relative_to(folder) else root


def _job_now(record: Record, path: Path | None) -> Plan | None:
    """What submitting the run's job file would give now, with no flags."""
    if not (path and path.is_file()):
        feedback.note(f"The job isn't compared, since {f'{path} is gone' if path else 'it came from no file'}.")
        return None
    try:
        with feedback.Context(feedback.Muted()):
            return stored_job.unchecked(planning.read(path, record.profile, None))
    except HpckitError as error:
        feedback.warn(f"the job isn't compared, since its file has errors:\n{error}")
        return None


def _job_text(request: Request) -> bytes:
    keys = schema.dump(scripts.as_texts(request.merged))
    keys = {name: value for name, value in keys.items() if name not in ("tags", "note")}
    keys["code"] = {name: value for name, value in (keys.get("code") or {}).items() if name != "root"}
    text = yaml_writer.dump(_sorted(keys | {"cluster": request.profile.name, "arguments": list(request.args) or None}))
    return text.encode(errors="backslashreplace")


def _sorted(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The order of a sweep's axes numbers its points, and so stays."""
    found = {
        name: _sorted(value) if isinstance(value, dict) and name != "sweep" else value
        for name, value in sorted(keys.items())
    }
    return {name: value for name, value in found.items() if value not in (None, {})}


def _title(selection: Selection) -> bytes:
    return f"job of {selection.reference}".encode()
