"""What a run's folders hold, and how much of it hpckit put there.

Files are named as they are on this machine: the shared folder's at the top, a sweep's under points/STEP/POINT/,
and what a job wrote into the run's own folder under run-dir/.
"""

import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from hpckit import shell
from hpckit.errors import HpckitError
from hpckit.records import Job, Record
from hpckit.transfer import listing
from hpckit.transfer.listing import CLOSED, FILE, FOLDER, LINK, FileEntry, Listing
from hpckit.transfer.remote import TRANSFER_LIBRARY

LIBRARY = shell.Program(TRANSFER_LIBRARY, "runtime/calls.sh", "backends/files/outputs.sh")
_MARK = os.urandom(8).hex()


class Contents(NamedTuple):
    files: Listing  # All that the run's folders hold.
    shipped: Collection[str] = ()  # Code that is still as it was unpacked, and the links that ended points have kept.
    given: Collection[str] = ()  # Inputs, and the points' copies of shared files, that are still as they were given.
    knows_code: bool = True  # False after a purge of its listing: then any code that is left counts as made.
    outward_links: Listing | None = None  # Those that jobs have made to places outside the run's folder.
    elsewhere: Callable[[str], str] = lambda pattern: ""  # For a pattern in a mount: where it lies, and how to get it.
    closed: Collection[str] = ()  # Folders that can't be read, and so may hold anything. The top one's name is empty.
    freed: Collection[str] = ()  # Those of `files` that `clean --code` has removed, and that can come back.
    later: Collection[str] = ()  # With `chdir`: what something else has written since the run ended.

    def is_made(self, name: str) -> bool:
        return name not in self.shipped and name not in self.given and "__pycache__/" not in name


def request(record: Record, jobs: Sequence[Job]) -> str:
    """Shell whose output `parse` reads. It needs outputs.sh."""
    prefixes = ["shared", "points", "."] if len(jobs) == len(record.jobs) else list(job_folders(record, jobs))
    workdir = shell.path(record.profile.workdir)
    arguments = shell.join(prefix.rstrip("/") or "shared" for prefix in prefixes)
    return f"list_outputs {_MARK} {workdir}/runs/{record.id} {arguments}"


def parse(reply: bytes) -> Contents:
    files: Listing = {}
    outward: Listing = {}
    closed: set[str] = set()
    input_paths: list[str] = []
    root, removed = "", b""
    unpacked: set[tuple[str, str]] = set()
    given: set[tuple[str, str]] = set()
    parts = [part.split(b"\0", 1) for part in reply.split(_MARK.encode())[1:]]
    for head, records in parts:
        if (title := listing.decode(head)).startswith("/"):
            root = title
            files, outward, closed = _present(listing.records(records), root)
            continue
        if title == ".hpckit-freed":
            removed = records
            continue
        if title == "input-paths":
            input_paths = listing.decode(records).split("\n")
            continue
        point, suffix = posixpath.splitext(title.removeprefix("steps/"))
        folder = f"points/{point}/" if title.startswith("steps/") else ""
        listed = listing.records(records, skip_damaged=True)  # A file that no record vouches for counts as made.
        stamps = {(folder + listing.own_name(entry.path), stamp(entry)) for entry in listed}
        (unpacked if title == "code.listing" or suffix == ".links" else given).update(stamps)
    shipped, unchanged = (
        {name for name, entry in files.items() if (name, stamp(entry)) in stamps} for stamps in (unpacked, given)
    )
    freed = _freed(removed, root, files, closed)
    files |= freed
    listing.add_parents(files)
    placed = unpacked | given
    outward = {
        name: link
        for name, link in outward.items()
        if (name, stamp(link)) not in placed and link.link not in input_paths
    }
    knows_code = any(head == b"code.listing" for head, _ in parts)
    return Contents(files, shipped | freed.keys(), unchanged, knows_code, outward, closed=closed, freed=freed.keys())


def job_folders(record: Record, jobs: Sequence[Job]) -> dict[str, tuple[str, ...]]:
    """The jobs' folders, as the start of a name, each with the steps that work there."""
    swept = {step.name for step in record.steps if step.sweep}
    prefixes: dict[str, tuple[str, ...]] = {f"points/{j.step}/{j.point}/": (j.step,) for j in jobs if j.step in swept}
    steps = dict.fromkeys(job.step for job in jobs)
    plain = tuple(step for step in steps if step not in swept)
    if record.chdir:
        prefixes[""] = tuple(steps)
    elif plain or len(jobs) == len(record.jobs):
        prefixes[""] = plain or tuple(steps)
    return prefixes


def stamp(entry: FileEntry) -> str:
    return f"{entry.kind} {entry.size} {entry.mtime_ns} {entry.link}"


def _freed(records: bytes, root: str, present: Listing, closed: Collection[str]) -> Listing:
    """The freed code, as it will be once it is back. Whatever has taken a file's or a folder's place stays."""
    listed = listing.records(records, skip_damaged=True)
    files, _, _ = _present(
        (each._replace(path=f"{root}/shared/{listing.own_name(each.path)}") for each in listed), root
    )
    blocked = {*closed, *(name for name in files if name in present and present[name].kind != FOLDER)}
    return {
        name: entry
        for name, entry in files.items()
        if name not in present and blocked.isdisjoint(("", *listing.parents(name)))
    }


def _present(entries: Iterable[FileEntry], root: str) -> tuple[Listing, Listing, set[str]]:
    """What can come to this machine, the links that lead out of the run's folder, and the closed folders."""
    files, outward, closed = {}, {}, set()
    for entry in entries:
        name = _local_name(entry.path, root)
        if listing.is_partial(name):
            continue
        if entry.kind == CLOSED:
            closed.add(name)
        elif entry.kind == LINK:
            if not _leads_into(entry, root):
                outward[name] = entry
            entry = _portable(entry, root)
        if name and entry.kind in (FILE, FOLDER, LINK):
            files[name] = entry
    return files, outward, closed


def _local_name(path: str, root: str) -> str:
    if not path.startswith(f"{root}/"):
        raise HpckitError(f"asked for the files in {root}, the cluster offered {path}")
    name = path.removeprefix(f"{root}/")
    top, _, below = name.partition("/")
    return below if top == "shared" else name if top == "points" else f"run-dir/{name}"


def _portable(link: FileEntry, root: str) -> FileEntry:
    """Only a link within its job's folder would work here. The others lead to inputs and to the code."""
    steps = link.path.removeprefix(f"{root}/").split("/")
    home = "/".join([root, *steps[: 3 if steps[0] == "points" else 1]])
    if not _leads_into(link, home):
        return link._replace(kind=listing.OTHER)
    folder = posixpath.dirname(link.path)
    return link._replace(link=posixpath.relpath(link.link, folder)) if link.link.startswith("/") else link


def _leads_into(link: FileEntry, folder: str) -> bool:
    target = posixpath.normpath(posixpath.join(posixpath.dirname(link.path), link.link))
    return f"{target}/".startswith(posixpath.normpath(folder) + "/")
