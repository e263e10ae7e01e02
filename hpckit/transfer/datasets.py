"""Data that a cluster keeps for many uses: uploaded once, and again only as it changes.

Each version has a folder of its own, so whoever uses an older one never sees it change.
Files that two versions share are hard links.
"""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hpckit import feedback, folders, shell
from hpckit.errors import HpckitError
from hpckit.formatting import show_names
from hpckit.transfer import cache, engine, listing, sources
from hpckit.transfer.listing import FILE, FOLDER, LINK, SECOND, FileEntry, Listing
from hpckit.transfer.lock import transfer_lock
from hpckit.transfer.remote import RemoteFiles

_HOUR = 3600 * SECOND


class Dataset:
    """A file or folder of this machine, as it is now."""

    def __init__(self, path: Path, exclude: Sequence[str] = ()) -> None:
        """`exclude` is in the syntax of .gitignore, and its paths begin with the folder's own name."""
        self._name = path.resolve().name or "data"
        try:
            files = sources.self_contained(path, self._name, exclude=exclude)
        except OSError as error:
            raise HpckitError(f"can't read {error.filename}: {error.strerror}") from None
        self._files = {name: _frozen(entry) for name, entry in files.items()}
        self._source_key = cache.key(str(path.resolve()))
        # Runs of format 1 may link to a version of this name and write there, so an upload never reuses it.
        self.linked_version = cache.key(*sorted(f"{name} {_stamp(entry)}" for name, entry in self._files.items()))
        versions = (f"{name} {_stamp(entry)} {entry.ctime_ns}" for name, entry in self._files.items())
        self._version = cache.key(*sorted(versions), "")
        self.store_path = f"{self._source_key}/{self._version}/{self._name}"

    def is_version_of(self, store_path: str) -> bool:
        """Whether that upload came from the same place on this machine."""
        return store_path.startswith(f"{self._source_key}/")

    def upload(self, remote: RemoteFiles, store: str) -> engine.Outcome:
        """Make sure that `store` holds it. It looks every time, since scratch file systems purge single files."""
        dead = [name for name, entry in self._files.items() if entry.kind == LINK and not Path(entry.path).exists()]
        if dead:
            feedback.warn(f"these links in an input lead to nothing on this machine:{show_names(dead, 5)}")
        key = cache.key("place", self._source_key, remote.name, store)
        with transfer_lock(key):
            arguments = shell.join([self._source_key, self._version, self._name])
            folder = listing.decode(remote.ask(f"new_version {shell.path(store)} {arguments}", f"write to {store}"))
            return engine.send(
                remote,
                sources.Sources(self._files),
                folder.replace("$", "$$"),
                engine.Options(delete=True, yes=True),
                source_id=self._source_key,
                adapt=partial(self._dated, folders.state() / "uploads" / key, remote, folder),
            )

    def _dated(self, cache_file: Path, remote: RemoteFiles, folder: str, existing: Listing) -> Listing:
        """The files with the times that they have on the cluster: that of their upload, or a purge by age would
        take them first. The cache file says which time stands for which version of a file."""
        now, known = time.time_ns() // SECOND * SECOND, cache.load(cache_file)
        files = {name: entry for name, entry in self._files.items() if entry.kind == FILE}
        times, doubtful = {}, []
        for name, entry in files.items():
            stamp, given, ctime = known.get(name) or (_stamp(entry), entry.mtime_ns, entry.ctime_ns)
            there = existing.get(name)
            if stamp != _stamp(entry):
                continue
            if there and listing.same_time(there.mtime_ns, given):
                times[name] = given
                doubtful += [name] if ctime != entry.ctime_ns else []
            elif not there and name in known and ctime == entry.ctime_ns and now - given < 24 * _HOUR:
                times[name] = given  # An upload that was cut short continues only under the same time.
        # Another file of the same size and time may have taken the name, or only the owner may have changed.
        same = remote.identical({name: (f"{folder}/{name}", self._files[name].path) for name in doubtful})
        for name in set(doubtful) - same:
            del times[name]
        due = {name: entry for name, entry in files.items() if name not in times}
        # They keep their order, by which programs find the latest checkpoint.
        newest_first = sorted({entry.mtime_ns for entry in due.values()}, reverse=True)
        step = min(SECOND, _HOUR // max(len(newest_first), 1))
        ages = {mtime: rank * step for rank, mtime in enumerate(newest_first)}
        for name, entry in due.items():
            times[name] = now - ages[entry.mtime_ns]
            if name in existing and existing[name].mtime_ns // SECOND == times[name] // SECOND:
                times[name] += SECOND  # Or the older version would pass for this one.
        if due or doubtful or files.keys() != known.keys():
            facts = {name: (_stamp(entry), times[name], entry.ctime_ns) for name, entry in files.items()}
            cache.save(cache_file, facts)
        return self._files | {name: entry._replace(mtime_ns=times[name]) for name, entry in files.items()}


def _frozen(entry: FileEntry) -> FileEntry:
    """Read-only, or one user of the data could change it for all."""
    if entry.kind == FILE:
        return entry._replace(mode=0o500 if entry.mode & 0o100 else 0o400)
    return entry._replace(mode=0o700)


def _stamp(entry: FileEntry) -> str:
    return FOLDER if entry.kind == FOLDER else f"{entry.mode} {entry.size} {entry.mtime_ns} {entry.link}"
