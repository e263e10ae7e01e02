"""Decides whose code `hpckit clean --code` may free, and brings it back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from hpckit import backends
from hpckit.backends.base import Backend
from hpckit.backends.files import freeing
from hpckit.backends.files.cleanup import Inventory, ShellWorkFolder
from hpckit.backends.files.freeing import CodeAmount, EndedRun
from hpckit.config.profile import Profile
from hpckit.errors import InputError
from hpckit.records import Record
from hpckit.runs import cleaning, index, polling
from hpckit.transports import Transport


def restore_code(record: Record) -> None:
    """Put a run's code back if it was freed, and otherwise do nothing. Raises if it can't come back."""
    backend = backends.connect(record.profile)
    if _has_run_folders(backend) and _has_code(record):
        freeing.restore(backend.transport(record), record)


class CodeCleanup:
    """One cluster's: the code of the runs with these ids, or else of all that are older than `age`."""

    def __init__(self, profile: Profile, run_ids: Sequence[str] = (), age: int = 0) -> None:
        self.profile, self._run_ids, self._age = profile, set(run_ids), age
        self._backend = backends.connect(profile)
        if not _has_run_folders(self._backend):
            problem = f"--code: {profile.name} keeps a run's code only as an archive, so there is none to free"
            raise InputError(problem, "without --code, clean frees whole runs")
        self.held: dict[str, str] = {}  # Why runs that were asked for keep their code, by id.
        self._folders: dict[str | None, ShellWorkFolder] = {}
        self._offered: set[str] = set()

    def look(self) -> list[tuple[Record, CodeAmount]]:
        offers = []
        for transport, records, ended in self._survey():
            amounts = self._sort_out(freeing.measure(transport, self.profile, ended))
            offers += [(record, amounts[record.id]) for record in records if record.id in amounts]
        self._offered = {record.id for record, _ in offers}
        return offers

    def free(self) -> list[CodeAmount]:
        """Free what `look` found, and is still free: the user may have taken a while to agree."""
        freed: list[CodeAmount] = []
        for transport, _, ended in self._survey() if self._offered else ():
            chosen = [run for run in ended if run.id in self._offered]
            freed += self._sort_out(freeing.free(transport, self.profile, chosen)).values()
        return freed

    def close(self) -> None:
        for folder in self._folders.values():
            folder.close()

    def _sort_out(self, replies: Mapping[str, CodeAmount | str]) -> dict[str, CodeAmount]:
        self.held |= {run_id: why for run_id, why in replies.items() if isinstance(why, str)}
        return {run_id: code for run_id, code in replies.items() if isinstance(code, CodeAmount) and code.files}

    def _survey(self) -> Iterator[tuple[Transport, list[Record], list[EndedRun]]]:
        """For each machine, the runs that were asked for, and those of them that nothing is using."""
        indexed = index.runs(cluster=self.profile)
        why = "hpckit only tracks it, and has shipped none"
        self.held |= {run.id: why for run in indexed if run.adopted and run.id in self._run_ids}
        records = polling.poll(self.profile, [run for run in indexed if not run.adopted], discover=True)
        by_node = defaultdict(list)
        for record in filter(self._is_asked_for, records):
            if record.stale:
                self.held[record.id] = "its machine doesn't answer"
            else:
                by_node[record.node].append(record)
        for node, asked in by_node.items():
            transport = self._backend.transport(asked[0])
            if node not in self._folders:
                self._folders[node] = ShellWorkFolder(transport, self.profile)
            inventory, in_use = self._folders[node].stock(), self._folders[node].in_use(records)
            if in_use is None:
                self.held |= {record.id: cleaning.NO_ANSWER for record in asked}
                continue
            busy = cleaning.find_busy(inventory, {f"runs/{record.id}": record for record in records}, in_use)
            yield transport, asked, list(self._unused(asked, inventory, busy))

    def _is_asked_for(self, record: Record) -> bool:
        named = record.id in self._run_ids if self._run_ids else cleaning.age_of(record) >= self._age
        return named and _has_code(record)

    def _unused(self, records: Sequence[Record], inventory: Inventory, busy: Mapping[str, str]) -> Iterator[EndedRun]:
        needed = inventory.needed_by(busy)
        users: dict[str, dict[str, int]] = defaultdict(dict)
        for user, last in inventory.submissions.items():
            for used in inventory.uses.get(user, set()) - {user}:
                users[used][user.removeprefix("runs/")] = last
        for record in records:
            path = f"runs/{record.id}"
            if path in busy:
                self.held[record.id] = busy[path]
            elif path in needed:
                self.held[record.id] = f"run {needed[path].removeprefix('runs/')} needs its files"
            elif path in inventory.submissions:
                yield EndedRun(record.id, inventory.submissions[path], users[path])


def _has_run_folders(backend: Backend) -> bool:
    return bool(backend.shell and not backend.work_folder)


def _has_code(record: Record) -> bool:
    return not (record.adopted or record.chdir) and any(submission.code for submission in record.submissions)
