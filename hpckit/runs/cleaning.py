"""Decides what `hpckit clean` may free."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hpckit import backends, feedback
from hpckit.backends.files import outputs
from hpckit.backends.files.cleanup import Inventory, ShellWorkFolder, WorkFolder
from hpckit.config.profile import Profile
from hpckit.errors import UnsavedError
from hpckit.records import Record
from hpckit.runs import index, other_jobs, polling, sharing
from hpckit.states import State
from hpckit.transfer.listing import Listing

NO_ANSWER = "the scheduler doesn't answer, so hpckit can't tell whether a job works in its folder"


class Item(NamedTuple):
    path: str  # In the work folder.
    size: int
    age: float  # Seconds since it was last used.
    run: Record | None
    unfetched: Listing | None  # None if that can't be told.


class Cleanup:
    """One cluster's: the runs with these ids and what only they use, or else all that is older than `age`."""

    def __init__(self, profile: Profile, run_ids: Sequence[str] = (), age: int = 0) -> None:
        self.profile, self._run_ids, self._age = profile, set(run_ids), age
        self.held: dict[str, str] = {}  # Why runs that were asked for have to stay, by id; or other things, by path.
        self.unsaved: list[str] = []  # Of each VM that didn't upload all its files, what became of it.
        self._folders: dict[str | None, WorkFolder] = {}
        self._offered: dict[str | None, set[str]] = {}
        self._shown: dict[str, Listing | None] = {}  # Each run's outputs that were listed as never fetched.
        self._backend = backends.connect(profile)
        self._machines = None if run_ids else self._backend.machines
        self.orphaned_vms = self._machines.orphaned_vms() if self._machines else {}
        # An adopted job's folder is the user's own. All that goes is its entry in the index.
        adopted = [run for run in index.runs(cluster=profile) if run.adopted and (not run_ids or run.id in run_ids)]
        polled = polling.poll(profile, polling.changeable(adopted, connected=True))
        adopted = list({run.id: run for run in (*adopted, *polled)}.values())
        self.held |= {run.id: "it is still active" for run in adopted if run.active and run_ids}
        self.adopted = [run for run in adopted if not run.active and age_of(run) >= age]
        self.has_folders = bool(
            self._backend.work_folder or (self._backend.require_shell() if run_ids else self._backend.shell)
        )

    def look(self) -> list[Item]:
        items = []
        for node, (folder, inventory, free) in self._survey().items():
            sizes = folder.sizes(free, inventory)
            unfetched = folder.never_fetched([run for run in free.values() if run])
            self._offered[node] = set(free)
            self._shown |= unfetched
            if not inventory.copies_inputs:
                _warn_of_resumes(self.profile, inventory, free)
            for path, run in free.items():
                if path in inventory.half_deleted:
                    items.append(Item(path, sizes[path], inventory.half_deleted[path], None, {}))
                    continue
                age = age_of(run) if run else inventory.ages[path]
                items.append(Item(path, sizes[path], age, run, unfetched[run.id] if run else {}))
        return items

    def free(self) -> set[str]:
        """Delete what `look` found, and is still free: the user may have taken a while to agree."""
        gone = set()
        index.remove(*(run.id for run in self.adopted))
        if self._machines and self.orphaned_vms:
            for name in self.orphaned_vms.keys() & self._machines.orphaned_vms().keys():
                try:
                    self._machines.remove(name)
                except UnsavedError as error:
                    self.unsaved.append(str(error))
        for node, (folder, inventory, free) in self._survey().items():
            chosen = {path: run for path, run in free.items() if path in self._offered.get(node, ())}
            for run_id, now in folder.never_fetched([run for run in chosen.values() if run]).items():
                shown = self._shown[run_id]
                if shown is not None and (now is None or not now.items() <= shown.items()):
                    self.held[run_id] = "its files have changed since they were listed"
                    for path in (f"runs/{run_id}", *inventory.needed_by([f"runs/{run_id}"])):
                        chosen.pop(path, None)
            deleted = folder.delete(chosen, inventory)
            runs = [run for path, run in chosen.items() if run and path in deleted]
            index.remove(*(run.id for run in runs))
            for run in runs:
                outputs.forget(run)
                sharing.forget(run)
                other_jobs.forget(run)
            gone |= deleted
        return gone

    def close(self) -> None:
        for folder in self._folders.values():
            folder.close()

    def _survey(self) -> dict[str | None, tuple[WorkFolder, Inventory, dict[str, Record | None]]]:
        """For each machine, what may go. The cluster is asked, so another laptop's runs count too."""
        if not self.has_folders:
            return {}
        own = [record for record in index.runs(cluster=self.profile) if not record.adopted]
        records = polling.poll(self.profile, own, discover=True)
        run_by_node = {record.node: record for record in records if not record.stale}
        found = {}
        for node in list(run_by_node) or [None]:
            if node not in self._folders:
                self._folders[node] = self._open(run_by_node.get(node))
            inventory = self._folders[node].stock()
            in_use = self._folders[node].in_use(records)
            free = self._choose(inventory, records, node, in_use or {})
            if in_use is None:
                self.held |= {run.id: NO_ANSWER for run in free.values() if run}
                if free and not any(free.values()):
                    self.held["everything"] = "the scheduler doesn't answer, so hpckit can't tell what jobs need"
                free = {}
            found[node] = self._folders[node], inventory, free
        return found

    def _open(self, record: Record | None) -> WorkFolder:
        if self._backend.work_folder:
            return self._backend.work_folder()
        return ShellWorkFolder(self._backend.transport(record), self.profile)

    def _choose(
        self, inventory: Inventory, records: Sequence[Record], node: str | None, in_use: Mapping[str, Sequence[str]]
    ) -> dict[str, Record | None]:
        """`in_use`: what jobs that aren't hpckit's work in, with their ids."""
        known = {f"runs/{record.id}": record for record in records}
        # Some backends make a run's folder only when it starts, and until then nothing shows what it needs.
        for path, run in known.items():
            is_queued = run.submit_resolved and all(job.state is State.PENDING for job in run.jobs)
            if is_queued and run.node == node and path not in inventory.submissions:
                why = f"run {run.id} has yet to start, and may need its files"
                self.held |= dict.fromkeys(self._run_ids, why) or {run.id: "it has yet to start, so all else stays too"}
                return {}
        busy = find_busy(inventory, known, in_use)
        needed = inventory.needed_by(busy.keys() - inventory.half_deleted.keys())
        runs: dict[str, Record | None] = {
            path: known.get(path)
            for path in inventory.half_deleted
            if not self._run_ids or path.removeprefix("runs/") in self._run_ids
        }
        for path, record in known.items():
            if path in runs or record.node != node:
                continue
            if not (record.id in self._run_ids if self._run_ids else age_of(record) >= self._age):
                continue
            if path in inventory.owners and self._run_ids:
                self.held[record.id] = f"it belongs to {inventory.owners[path]}"
            elif path in inventory.owners:
                self.held[f"the work of {inventory.owners[path]}"] = "clean frees only your own runs"
            elif path in inventory.spared and any(job.scheduler_id in self.orphaned_vms for job in record.jobs):
                self.held[record.id] = "only its VM is listed; a later clean frees its files, once that is gone"
            elif path in busy or path in inventory.spared:
                self.held[record.id] = busy.get(path) or inventory.spared[path]
            elif path in inventory.unclaimed and not self._run_ids:
                self.held[record.id] = "it may be a colleague's; if it is yours, name it"
            elif path in needed:
                self.held[record.id] = f"run {needed[path].removeprefix('runs/')} needs its files"
            else:
                runs[path] = record
        # A finished run that stays may yet be resumed, so its inputs and its environment stay too.
        kept = inventory.needed_by(inventory.submissions.keys() - runs.keys()).keys() | inventory.under_way
        self.held |= {path: busy[path] for path in in_use if path in inventory.ages and not self._run_ids}
        released = inventory.needed_by(runs) if self._run_ids else inventory.ages
        stored = [path for path, age in inventory.ages.items() if path in released and age >= self._age]
        return runs | dict.fromkeys(path for path in stored if path not in kept and path not in in_use)


def find_busy(inventory: Inventory, known: Mapping[str, Record], in_use: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """What jobs may be working in, and why. All is by its path in the work folder."""
    # A run that is still arriving, or whose records can't be read, may be anything.
    busy = dict.fromkeys(inventory.submissions.keys() - known.keys(), "it is being submitted")
    busy |= {path: other_jobs.describe(job_ids) for path, job_ids in in_use.items()}
    return busy | {
        path: why for path, run in known.items() if (why := _why_busy(run, inventory.submissions.get(path, 0)))
    }


def _warn_of_resumes(profile: Profile, inventory: Inventory, free: Mapping[str, Record | None]) -> None:
    for run in index.runs(cluster=profile):
        path = f"runs/{run.id}"
        if path not in free and any(job.state is not State.COMPLETED for job in run.jobs):
            for source in filter(None, map(free.get, sorted(inventory.uses.get(path, ())))):
                feedback.warn(f"run {run.id} takes an input from {source.id}, and can't be resumed without it")


def _why_busy(record: Record, last_submission: int) -> str:
    if record.stale:
        return "its machine doesn't answer"
    if record.active or last_submission > record.submissions[-1].number:
        return "it is still active"
    if last_submission and any(job.state is State.UNKNOWN for job in record.jobs):
        return f"its state is unknown; `hpckit cancel {record.id}` makes sure that it is over"
    return ""


def age_of(record: Record) -> float:
    last = max(record.submissions[-1].created, *(job.ended or job.started or 0 for job in record.jobs), 0)
    return max(time.time() - last, 0)
