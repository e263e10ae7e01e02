"""Removes runs' unchanged code from their folders, and brings it back from their archives."""

import re
from collections.abc import Collection
from typing import NamedTuple

from hpckit import feedback, runtime, shell
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.formatting import show_name
from hpckit.records import Record
from hpckit.transfer import listing
from hpckit.transfer.remote import TRANSFER_LIBRARY, RemoteFiles
from hpckit.transports import Transport

_LIBRARY = shell.Program(
    TRANSFER_LIBRARY,
    runtime.LOGIN,
    "runtime/files/staging.sh",
    "transfer/code/snapshot.sh",
    "backends/staging/code.sh",
    "backends/staging/freed_code.sh",
    "backends/files/freeing.sh",
)


class CodeLostError(HpckitError):
    """Freed code can't come back, at least for now."""


class CodeAmount(NamedTuple):
    files: int  # With links, and without folders.
    size: int


class EndedRun(NamedTuple):
    """As the work folder was last seen. If a submission has come since, the code stays."""

    id: str
    last_submission: int
    users: dict[str, int]  # The ended runs that refer to it, each with its last submission.


def measure(transport: Transport, profile: Profile, runs: Collection[EndedRun]) -> dict[str, CodeAmount | str]:
    """By run id: what `free` would remove, or why it would remove nothing."""
    return _each("look", transport, profile, runs)


def free(transport: Transport, profile: Profile, runs: Collection[EndedRun]) -> dict[str, CodeAmount | str]:
    return _each("free", transport, profile, runs)


def restore(transport: Transport, record: Record) -> None:
    """It does nothing if none of the run's code was freed."""
    request = f'restore_code "$workdir"/runs/{record.id} 2>&1; echo " $?"'
    reply, _, status = _ask(transport, record.profile, request, "restore the code").rpartition(" ")
    if int(status):
        raise CodeLostError(f"the freed code of run {record.id} can't come back: {show_name(reply.strip())}")
    if reply:
        feedback.note(f"The freed code of run {record.id} is back in its folder.")


def _each(
    action: str, transport: Transport, profile: Profile, runs: Collection[EndedRun]
) -> dict[str, CodeAmount | str]:
    if not runs:
        return {}
    calls = []
    for run in runs:
        users = (f"{user}/{last}" for user, last in run.users.items())
        calls.append(f"free_code {action} {run.id} {run.last_submission} {shell.join(users)}")
    reply = _ask(transport, profile, "\n".join(calls), "free the code")
    found: dict[str, CodeAmount | str] = dict.fromkeys((run.id for run in runs), "the check of its files broke off")
    for run_id, files, size in re.findall(r"^freed (\w+) (\d+) (\d+)$", reply, re.MULTILINE):
        found[run_id] = CodeAmount(int(files), int(size))
    for run_id, why in re.findall(r"^kept (\w+) (.+)$", reply, re.MULTILINE):
        found[run_id] = show_name(why)
    return found


def _ask(transport: Transport, profile: Profile, request: str, doing: str) -> str:
    with RemoteFiles(transport, profile.name, library=_LIBRARY) as remote:
        return listing.decode(remote.ask(f"set_workdir {shell.path(profile.workdir)}\n{request}", doing))
