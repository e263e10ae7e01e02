"""What a cluster's work folder holds, who still needs it, and deleting the rest."""

import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from hpckit import shell
from hpckit.backends.files import outputs
from hpckit.backends.files.contents import LIBRARY, parse, request
from hpckit.backends.host.other_jobs import ask_workdirs
from hpckit.config.profile import Profile
from hpckit.records import CHAINS_LABEL, Record
from hpckit.transfer import listing
from hpckit.transfer.listing import SECOND, Listing
from hpckit.transfer.remote import RemoteFiles
from hpckit.transports import Transport

_LIBRARY = shell.Program(LIBRARY, "backends/files/cleanup.sh")
# Anything else in the work folder isn't hpckit's to delete.
_OURS = re.compile(
    r"(code/[0-9a-f]{20}\.tar\.gz)|(inputs/[0-9a-f]{20}/[0-9a-f]{20})|(envs/[0-9a-f]{16})(?:\.\w+)?", re.ASCII
)
_PLACE = re.compile(r"\b(?:runs/\w+|inputs/[0-9a-f]{20}/[0-9a-f]{20}|envs/[0-9a-f]{16})", re.ASCII)
UPLOAD_SECONDS = 86400  # How long an upload may take before a run refers to it.
_LOCK_SECONDS = 600  # A build keeps its lock fresher than this.


@dataclass
class Inventory:
    """Things are named by their paths in the work folder, such as `runs/<id>`."""

    submissions: dict[str, int] = field(default_factory=dict)  # The last one's number, for each run.
    uses: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # What each run refers to.
    ages: dict[str, int] = field(default_factory=dict)  # Of kept code, inputs and environments, in seconds.
    parts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # What those consist of.
    under_way: set[str] = field(default_factory=set)  # Those that a submission may be about to use.
    spared: dict[str, str] = field(default_factory=dict)  # Runs that stay though they are over, and why.
    owners: dict[str, str] = field(default_factory=dict)  # Of colleagues' runs, where the user could delete those.
    unclaimed: set[str] = field(default_factory=set)  # Runs that may be the user's or a colleague's.
    half_deleted: dict[str, int] = field(default_factory=dict)  # Runs whose deletion broke off, and how long ago.
    copies_inputs: bool = True  # Otherwise a resume reads again what the run takes from another.

    def paths(self, name: str) -> list[str]:
        return [name] if name in self.submissions else self.parts.get(name, [])

    def needed_by(self, runs: Iterable[str]) -> dict[str, str]:
        """All that these runs refer to, directly or through other runs, each with one run that does."""
        needed: dict[str, str] = {}
        pending = [(run, run) for run in runs]
        while pending:
            path, user = pending.pop()
            for used in self.uses.get(path, set()) - needed.keys() - {path}:
                needed[used] = user
                pending.append((used, user))
        return needed


class WorkFolder(ABC):
    """Where a cluster keeps runs and what they share. It says what is there, and `runs/cleaning.py` what may go."""

    @abstractmethod
    def stock(self) -> Inventory: ...

    def in_use(self, records: Sequence[Record]) -> dict[str, list[str]] | None:
        """The things that jobs work in which aren't hpckit's, with their ids. None if the scheduler doesn't say."""
        return {}

    @abstractmethod
    def sizes(self, names: Collection[str], inventory: Inventory) -> dict[str, int]: ...

    @abstractmethod
    def never_fetched(self, records: Sequence[Record]) -> dict[str, Listing | None]:
        """By run id. None if the run's folder can't be listed."""

    @abstractmethod
    def delete(self, names: Collection[str], inventory: Inventory) -> set[str]:
        """Returns what went. A run that was resumed since `inventory` was taken stays."""

    def close(self) -> None:  # noqa: B027
        """Hang up, if it has a connection of its own."""


class ShellWorkFolder(WorkFolder):
    def __init__(self, transport: Transport, profile: Profile) -> None:
        self._transport, self._profile = transport, profile
        self._remote = RemoteFiles(transport, profile.name, library=_LIBRARY)
        self._workdir = shell.path(profile.workdir)

    def stock(self) -> Inventory:
        head, _, records = self._ask("list_workdir", "look at the work folder").partition(b"@@stored\n")
        text, inventory = listing.decode(head), Inventory()
        now = int(text.split()[1]) if text else 0
        for run, number in re.findall(r"^run (\w+) (\d+)$", text, re.MULTILINE):
            inventory.submissions[f"runs/{run}"] = int(number)
        for run, folder, found in re.findall(r"^(runs/\w+)/\.?(\w+)[^:]*:(.+)$", text, re.MULTILINE):
            other = re.fullmatch(r"run:(\w+)|(\w+)/steps/", found)
            used = f"envs/{found}" if folder == "venvs" else f"runs/{other[1] or other[2]}" if other else found
            inventory.uses[run].add(used)
        entries = sorted(listing.records(records), key=lambda entry: entry.path)
        submitted: dict[str, int] = defaultdict(int)  # When a run last came to use each thing.
        for entry in entries:
            for used in inventory.uses.get("/".join(entry.path.split("/")[:2]), ()):
                submitted[used] = max(submitted[used], entry.mtime_ns)
        for entry in entries:
            if not (match := _OURS.fullmatch(entry.path)):
                continue
            name = match[1] or match[2] or match[3]
            age = max(now - max(entry.mtime_ns, submitted[name]) // SECOND, 0)
            inventory.parts[name].append(entry.path)
            inventory.ages[name] = min(age, inventory.ages.get(name, age))
            uploading = match[2] and entry.mtime_ns > submitted[name] and age < UPLOAD_SECONDS
            if uploading or (entry.path.endswith(".lock") and age < _LOCK_SECONDS):
                inventory.under_way.add(name)
        return inventory

    def in_use(self, records: Sequence[Record]) -> dict[str, list[str]] | None:
        if (workdirs := ask_workdirs(self._transport, self._profile, records)) is None:
            return None
        folders = sorted({folder for paths in workdirs.values() for folder in paths})
        # Any job may work in a project's folder. Only one that a run has queued has that run's environment.
        chains = " ".join(record.id for record in records if record.chdir and CHAINS_LABEL in record.labels)
        reply = self._ask(f"locate {shell.join([chains, *folders])}", "find the jobs' folders") if folders else b""
        lines = dict(zip(folders, listing.decode(reply).split("\n"), strict=False))
        found = defaultdict(list)
        for job_id, paths in workdirs.items():
            # The name counts too: a compute node may have the work folder elsewhere than the login node.
            for place in {place for path in paths for place in _PLACE.findall(f"{path} {lines.get(path, '')}")}:
                found[place].append(job_id)
        return found

    def sizes(self, names: Collection[str], inventory: Inventory) -> dict[str, int]:
        paths = [path for name in names for path in inventory.paths(name)]
        reply = listing.decode(self._ask(f"disk_usage {shell.join(paths)}", "measure the folders")) if paths else ""
        sizes = {path: int(size) * 1024 for size, path in re.findall(r"^(\d+)\t(.+)$", reply, re.MULTILINE)}
        return {name: sum(sizes.get(path, 0) for path in inventory.paths(name)) for name in names}

    def never_fetched(self, records: Sequence[Record]) -> dict[str, Listing | None]:
        mark, failed = os.urandom(8).hex(), os.urandom(8).hex()
        requests = (
            f"({request(record, record.jobs)}) 2>/dev/null || printf {failed}; printf {mark}" for record in records
        )
        replies = self._remote.ask("\n".join([":", *requests]), "list the outputs").split(mark.encode())
        found: dict[str, Listing | None] = {}
        for record, reply in zip(records, replies, strict=False):
            contents = None if reply.endswith(failed.encode()) else parse(reply)
            found[record.id] = outputs.never_fetched(contents, record) if contents and not contents.closed else None
        return found

    def delete(self, names: Collection[str], inventory: Inventory) -> set[str]:
        steps = [
            f"discard_run {name.removeprefix('runs/')} {inventory.submissions[name]}"
            if name in inventory.submissions
            else f"discard {shell.join(inventory.paths(name))}"
            for name in names
        ]
        script = "".join(f"{step} || exit\n" for step in steps) + "empty_trash"
        stayed = listing.decode(self._ask(script, "delete the folders")).split()
        return set(names) - set(stayed)

    def close(self) -> None:
        self._remote.close()

    def _ask(self, request: str, doing: str) -> bytes:
        return self._remote.ask(f"in_workdir {self._workdir} {shell.quote(request)}", doing)
