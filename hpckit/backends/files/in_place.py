"""The files of the folder that a run with `chdir` works in. hpckit has no list of it, and goes by names and times."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hpckit import feedback, shell
from hpckit.backends.files.contents import Contents
from hpckit.backends.staging import chdir
from hpckit.formatting import show_names
from hpckit.records import Record
from hpckit.transfer import globs, listing
from hpckit.transfer.listing import CLOSED, FILE, FOLDER, LINK, OTHER, SECOND, FileEntry, Listing
from hpckit.transfer.remote import RemoteFiles

_LATE_WRITES = 10 * SECOND  # What a job has written may reach the file server after its verdict.


class ChdirContents(NamedTuple):
    path: str
    inode: str
    files: Listing  # What the patterns lead to.
    outward_links: Listing
    older: Collection[str]  # Than the start of the run's first job.
    newer: Collection[str]  # Than the end of its last.
    closed: Collection[str] = ()  # Folders on the patterns' way that can't be read.

    def is_at(self, folder: Path) -> bool:
        """Whether a folder of this machine is this one. Its path can't tell: a laptop may have the same."""
        with suppress(OSError):
            return str(folder.stat().st_ino) == self.inode
        return False


def read(remote: RemoteFiles, record: Record, patterns: Iterable[str]) -> ChdirContents:
    """Each pattern counts from the top of the folder, so that only `**` searches all of it."""
    run = f"{shell.path(record.profile.workdir)}/runs/{record.id}"
    call = f"list_in_place {run} {chdir.expanded(record.chdir)} {shell.join(_arguments(patterns))}"
    reply = remote.ask(f"in_utf8 {shell.quote(call)}", f"list the files of run {record.id}")
    if not reply:
        feedback.warn(f"{record.chdir}, where run {record.id} works, is gone")
        return ChdirContents("", "", {}, {}, (), ())
    path, inode, first, _, last, _, records = reply.split(b"\0", 6)
    folder = listing.decode(path)
    entries = list(listing.records(records))
    files, outward = _files((entry for entry in entries if entry.kind != CLOSED), folder, record)
    closed = {entry.path.removeprefix(folder).strip("/") for entry in entries if entry.kind == CLOSED}
    # A purge may have taken the file that tells, and then this machine's clock has to do.
    began = _time(first) or int(record.created * SECOND)
    ended = None if record.active else _time(last)
    has_begun = first or any(job.attempt for job in record.jobs)
    times = {name: entry.mtime_ns for name, entry in files.items() if entry.kind != FOLDER}
    older = {name for name, time in times.items() if not has_begun or _is_before(time, began)}
    newer = {name for name, time in times.items() if ended and time > ended + _LATE_WRITES}
    return ChdirContents(folder, listing.decode(inode), files, outward, older, newer, closed)


def joined(own: Contents, work: ChdirContents) -> Contents:
    """With what the run's own folder holds. A file that is older than the run counts as shipped."""
    older, newer = ({name for name in names if name not in own.files} for names in (work.older, work.newer))
    outward = work.outward_links | (own.outward_links or {})
    closed = {*work.closed, *own.closed}
    return Contents(work.files | own.files, older, outward_links=outward, closed=closed, later=newer)


def warn_of_strangers(work: ChdirContents, record: Record, wanted: Collection[str], chosen: Listing) -> None:
    """Names the files that aren't this run's, among those that were asked for."""
    older = f"these are older than run {record.id}, so it has probably not written them"
    if names := {name for name in work.older if name in wanted and name not in chosen}:
        feedback.warn(f"{older}; they stay behind unless you name them:{show_names(names, 5)}")
    if names := {name for name in work.older if name in chosen}:
        feedback.warn(f"{older}:{show_names(names, 5)}")
    if names := {name for name in work.newer if chosen.get(name) == work.files[name]}:
        feedback.warn(f"something else has written these since run {record.id} ended:{show_names(names, 5)}")


def _arguments(patterns: Iterable[str]) -> Iterator[str]:
    expanded = (glob for pattern in patterns for glob in globs.expand_braces(pattern))
    for glob in dict.fromkeys(glob for glob in expanded if not glob.startswith(("!", "#"))):
        # A folder brings all that is below it anyway.
        steps = [step for step in re.sub(r"(/\*\*)+/?$", "", glob).split("/") if step not in ("", ".")]
        if not steps or ".." in steps:
            continue
        path = "/".join(steps)
        if not globs.has_wildcard(path):
            yield from ("path", globs.unescape(path))
        else:
            yield from ("wild" if globs.has_wildcard(steps[-1]) else "glob", path)


def _files(entries: Iterable[FileEntry], folder: str, record: Record) -> tuple[Listing, Listing]:
    files: Listing = {}
    own = posixpath.dirname(record.dir) + "/"  # With `chdir: ~`, the runs' folders lie in it.
    for entry in entries:
        name = posixpath.normpath(entry.path.removeprefix(f"{folder}/").lstrip("/"))
        is_ours = (record.dir and entry.path.startswith(own)) or "/hpckit-out/" in f"/{name}/"
        if entry.kind != OTHER and name != "." and not is_ours and not listing.is_partial(name):
            files[name] = entry
    # A link that a pattern has led through is a folder here.
    passed = {parent for name in files for parent in listing.parents(name)}
    outward = {}
    for name, link in [(name, entry) for name, entry in files.items() if entry.kind == LINK]:
        place = posixpath.dirname(link.path)
        target = posixpath.normpath(posixpath.join(place, link.link))
        del files[name]
        if name in passed:
            continue
        if target.startswith(posixpath.normpath(folder).rstrip("/") + "/"):
            files[name] = link._replace(link=posixpath.relpath(target, place))
        else:
            outward[name] = link
    listing.add_parents(files)
    return files, outward


def _time(head: bytes) -> int | None:
    return (
        next((entry.mtime_ns for entry in listing.records(head + b"\0") if entry.kind == FILE), None) if head else None
    )


def _is_before(time: int, start: int) -> bool:
    return time < start and not listing.same_time(time, start)
