"""What a cluster's work folder holds, who still needs it, and deleting the rest."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from hpckit import shell
from hpckit.backends import outputs
from hpckit.config.profile import Profile
from hpckit.records import Record
from hpckit.transfer import listing
from hpckit.transfer.listing import SECOND, Listing
from hpckit.transfer.remote import Remote
from hpckit.transports import Transport

# Anything else in the work folder isn't hpckit's to delete.
_OURS = re.compile(
    r"(code/[0-9a-f]{20}\.tar\.gz)|(inputs/[0-9a-f]{20}/[0-9a-f]{20})|(envs/[0-9a-f]{16})(?:\.\w+)?", re.ASCII
)
_UPLOAD_SECONDS = 86400  # How long an upload may take before a run refers to it.
_LOCK_SECONDS = 600  # A build keeps its lock fresher than this.


@dataclass
class Stock:
    """Things are named by their paths in the work folder, such as `runs/<id>`."""

    submissions: dict[str, int] = field(default_factory=dict)  # The last one's number, for each run.
    uses: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # What each run refers to.
    ages: dict[str, int] = field(default_factory=dict)  # Of kept code, inputs and environments, in seconds.
    parts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # What those consist of.
    under_way: set[str] = field(default_factory=set)  # Those that a submission may be about to use.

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


class WorkFolder:
    def __init__(self, transport: Transport, profile: Profile) -> None:
        library = shell.source("backends/outputs.sh", "backends/cleaning.sh")
        self._remote = Remote(transport, profile.name, library=library)
        self._workdir = shell.path(profile.workdir)

    def stock(self) -> Stock:
        head, _, records = self._ask("take_stock", "look at the work folder").partition(b"@@stored\n")
        text, stock = listing.decode(head), Stock()
        now = int(text.split()[1]) if text else 0
        for run, number in re.findall(r"^run (\w+) (\d+)$", text, re.MULTILINE):
            stock.submissions[f"runs/{run}"] = int(number)
        for run, folder, found in re.findall(r"^(runs/\w+)/(\w+)[^:]*:(.+)$", text, re.MULTILINE):
            other = re.fullmatch(r"run:(\w+)|(\w+)/steps/", found)
            used = f"envs/{found}" if folder == "venvs" else f"runs/{other[1] or other[2]}" if other else found
            stock.uses[run].add(used)
        entries = sorted(listing.records(records), key=lambda entry: entry.path)
        submitted: dict[str, int] = defaultdict(int)  # When a run last came to use each thing.
        for entry in entries:
            for used in stock.uses.get("/".join(entry.path.split("/")[:2]), ()):
                submitted[used] = max(submitted[used], entry.mtime_ns)
        for entry in entries:
            if not (match := _OURS.fullmatch(entry.path)):
                continue
            name = match[1] or match[2] or match[3]
            age = max(now - max(entry.mtime_ns, submitted[name]) // SECOND, 0)
            stock.parts[name].append(entry.path)
            stock.ages[name] = min(age, stock.ages.get(name, age))
            uploading = match[2] and entry.mtime_ns > submitted[name] and age < _UPLOAD_SECONDS
            if uploading or (entry.path.endswith(".lock") and age < _LOCK_SECONDS):
                stock.under_way.add(name)
        return stock

    def sizes(self, names: Collection[str], stock: Stock) -> dict[str, int]:
        paths = [path for name in names for path in stock.paths(name)]
        reply = listing.decode(self._ask(f"weigh {shell.join(paths)}", "measure the folders")) if paths else ""
        sizes = {path: int(size) * 1024 for size, path in re.findall(r"^(\d+)\t(.+)$", reply, re.MULTILINE)}
        return {name: sum(sizes.get(path, 0) for path in stock.paths(name)) for name in names}

    def never_fetched(self, records: Sequence[Record]) -> dict[str, Listing]:
        """By run id."""
        mark = os.urandom(8).hex()
        requests = (f"{outputs.request(record, record.jobs)} 2>/dev/null; printf {mark}" for record in records)
        replies = self._remote.ask("\n".join([":", *requests]), "list the outputs").split(mark.encode())
        found = zip(records, replies, strict=False)
        return {each.id: outputs.never_fetched(outputs.parse(reply), each) if reply else {} for each, reply in found}

    def delete(self, names: Collection[str], stock: Stock) -> set[str]:
        """Returns what went. A run that was resumed since `stock` was taken stays."""
        steps = [
            f"discard_run {name.removeprefix('runs/')} {stock.submissions[name]}"
            if name in stock.submissions
            else f"discard {shell.join(stock.paths(name))}"
            for name in names
        ]
        script = "".join(f"{step} || exit\n" for step in steps) + "empty_trash"
        stayed = listing.decode(self._ask(script, "delete the folders")).split()
        return set(names) - set(stayed)

    def close(self) -> None:
        self._remote.close()

    def _ask(self, request: str, doing: str) -> bytes:
        return self._remote.ask(f"in_workdir {self._workdir} {shell.quote(request)}", doing)
