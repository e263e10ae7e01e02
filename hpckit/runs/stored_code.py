"""Brings the code that a run was submitted with to this machine."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpckit import backends, feedback
from hpckit.backends.base import require_own
from hpckit.errors import HpckitError
from hpckit.records import Record, Submission
from hpckit.runs import stored_job
from hpckit.runs.selection import Selection
from hpckit.transfer.code import archives, snapshot
from hpckit.transfer.listing import Listing


def submission_of(selection: Selection) -> Submission:
    """The last that ran any of these jobs. It says so if others of them ran other code."""
    record, slots, sent = selection.record, selection.record.array_slots(), stored_job.submissions_of(selection)
    if others := {each.number for each in sent if each.code != sent[-1].code}:
        job = next(job for job in selection.jobs if job.key in slots and slots[job.key].submission in others)
        part = f"{record.id}/{record.part_name(job)}"
        feedback.warn(f"this is the code that run {record.id} was last resumed with; parts such as {part} ran another")
    return sent[-1]


def require_code(record: Record, submission: Submission) -> None:
    require_own(record, "has no frozen code")
    if not submission.code:
        why = f"it worked in {record.chdir}" if record.chdir else "it shipped none"
        raise HpckitError(f"run {record.id} has no frozen code: {why}")


@contextmanager
def files(record: Record, submission: Submission) -> Iterator[Listing]:
    """As they were shipped, whatever jobs have done to them since."""
    require_code(record, submission)
    alike = [each.number for each in record.submissions if each.code == submission.code]
    with tempfile.TemporaryDirectory(prefix="hpckit-code-") as scratch:
        with backends.connect(record.profile).open_folder(record) as folder:
            if not any(folder.download_code(number, Path(scratch)) for number in alike):
                lack = "has been purged from" if any(job.attempt for job in record.jobs) else "isn't on"
                commit = f"it was on commit {submission.git_commit}" if submission.git_commit else None
                raise HpckitError(f"the frozen code of run {record.id} {lack} {record.profile.name}", commit)
        found = archives.unpack(Path(scratch))
        if snapshot.identify(found) != submission.code:
            feedback.warn(
                f"the archive of run {record.id} doesn't have the checksum that was recorded:"
                " a file was saved while it was packed, or the archive was changed"
            )
        yield found
