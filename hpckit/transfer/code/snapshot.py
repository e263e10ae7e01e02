"""A frozen copy of a project's code: a base archive that a cluster keeps, and a delta on top of it."""

import hashlib
import io
import tarfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from hpckit import folders
from hpckit.errors import InputError
from hpckit.formatting import show_size
from hpckit.transfer import cache, listing, tar_writer
from hpckit.transfer.code.project import Project
from hpckit.transfer.listing import FILE, FOLDER, FileEntry, Listing

Manifest = dict[str, str]  # For each name, a fingerprint of its kind, mode or contents.

# A file may change again within its file system's tick and keep its times, so young ones are hashed anew.
_SETTLED_NS = 2 * listing.SECOND
_SMALL_DELTA = 256 * 1024
_PER_FILE = 200  # About what a compressed header weighs, in bytes of source text.


class Snapshot:
    def __init__(
        self, root: Path, *, include: Sequence[str], exclude: Sequence[str], max_bytes: int, destination: str
    ) -> None:
        """`destination` stands for the place that keeps the bases: a cluster and its work folder."""
        project = self._project = Project(root, include=include, exclude=exclude)
        if listing.total_size(project.files.values()) > max_bytes:
            raise _too_big(project, max_bytes)
        self.root = project.root
        self.left_out, self.ignores = project.left_out, project.ignores
        self.git_commit = project.repository.commit
        self.files = {name: _plain(entry) for name, entry in project.files.items()}
        self._settle(_describe(self.root, self.files), destination)

    def _settle(self, manifest: Manifest, destination: str) -> None:
        self.manifest = manifest
        self.id = _identify(self.manifest)
        self._cache_file = folders.cache() / "bases" / cache.key(destination, str(self.root))
        self._new_base: Manifest | None = None

    def uncommitted(self) -> Sequence[str] | None:
        """The files by which it differs from its commit. None if git can't tell."""
        return self._project.uncommitted()

    def add_to(self, tar: tarfile.TarFile, folder: str, *, whole: bool = False) -> None:
        """Add what `keep_code` and `unpack_code` expect to find in `folder`."""
        held = {} if whole else cache.load(self._cache_file)
        base: Manifest = held.get("manifest", {})
        changed = [name for name, fingerprint in self.manifest.items() if base.get(name) != fingerprint]
        self._new_base = None
        if not held or self._weigh(changed) > max(_SMALL_DELTA, self._weigh(self.files) // 10):
            self._new_base = self._add_archive(tar, f"{folder}/base.tar.gz", self.files)
            _add(tar, f"{folder}/base.name", io.BytesIO(f"{_identify(self._new_base)}\n".encode()))
            return
        parts = [held["name"]]
        if changed:
            parts.append("delta.tar.gz")
            self._add_archive(tar, f"{folder}/delta.tar.gz", changed)
        gone = [name for name, fingerprint in base.items() if self.manifest.get(name, "-")[0] != fingerprint[0]]
        for member, is_folder in (("gone.files", False), ("gone.folders", True)):
            names = [f"./{name}" for name in sorted(gone, reverse=True) if (base[name] == FOLDER) == is_folder]
            if names:
                parts.append(member)
                _add(tar, f"{folder}/{member}", io.BytesIO(listing.nul_list(names)))
        _add(tar, f"{folder}/base.name", io.BytesIO("".join(f"{part}\n" for part in parts).encode()))

    def delivered(self) -> None:
        """The cluster has kept what `add_to` last wrote."""
        if self._new_base is not None:
            cache.save(self._cache_file, {"name": _identify(self._new_base), "manifest": self._new_base})

    def _weigh(self, names: Iterable[str]) -> int:
        return sum(self.files[name].size + _PER_FILE for name in names)

    def _add_archive(self, tar: tarfile.TarFile, member: str, names: Iterable[str]) -> Manifest:
        """Returns what was really packed, since a file may have been edited after it was hashed."""
        packed = {}
        with SpooledTemporaryFile(16 * 2**20) as spool:
            archive = tar_writer.Writer(spool, compress=True)
            for name in sorted(names):
                entry, digest = self.files[name], hashlib.sha256()
                archive.add(name, entry, digest.update)
                packed[name] = _fingerprint(entry, digest.hexdigest())
            archive.finish()
            _add(tar, member, spool)
        return packed


class StoredSnapshot(Snapshot):
    """A run's frozen copy, on its way to another cluster. `root` is where it once came from."""

    def __init__(
        self, files: Listing, root: str, git_commit: str, uncommitted: Sequence[str] | None, destination: str
    ) -> None:
        self.files, self.root, self.git_commit, self._uncommitted = files, Path(root), git_commit, uncommitted
        self._settle({name: fingerprint(entry) for name, entry in files.items()}, destination)

    def uncommitted(self) -> Sequence[str] | None:
        return self._uncommitted


def identify(files: Listing) -> str:
    """The `id` that a snapshot of these files has."""
    return _identify({name: fingerprint(entry) for name, entry in files.items()})


def fingerprint(entry: FileEntry) -> str:
    return _fingerprint(_plain(entry), tar_writer.digest(entry.path) if entry.kind == FILE else "")


def _plain(entry: FileEntry) -> FileEntry:
    """As in git, a mode says only whether a file is executable."""
    return FileEntry(entry.kind, 0o755 if entry.mode & 0o100 else 0o644, *entry[2:])


def _describe(root: Path, files: Listing) -> Manifest:
    cache_file = folders.cache() / "digests" / cache.key(str(root))
    known, settled, manifest = cache.load(cache_file), {}, {}
    horizon = time.time_ns() - _SETTLED_NS
    for name, entry in files.items():
        if entry.kind != FILE:
            manifest[name] = _fingerprint(entry, "")
            continue
        stamp = f"{entry.size} {entry.mtime_ns} {entry.ctime_ns} {name}"
        manifest[name] = known.get(stamp) or _fingerprint(entry, tar_writer.digest(entry.path))
        if entry.mtime_ns < horizon and entry.ctime_ns < horizon:
            settled[stamp] = manifest[name]
    if settled != known:
        cache.save(cache_file, settled)
    return manifest


def _fingerprint(entry: FileEntry, digest: str) -> str:
    return f"{FILE}{entry.mode:o}{digest[:32]}" if entry.kind == FILE else entry.kind + entry.link


def _identify(manifest: Manifest) -> str:
    return cache.key(*sorted(f"{name}\0{fingerprint}" for name, fingerprint in manifest.items()))


def _add(tar: tarfile.TarFile, name: str, contents: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = contents.seek(0, io.SEEK_END), 0o400, int(time.time())
    contents.seek(0)
    tar.addfile(member, contents)


def _too_big(project: Project, max_bytes: int) -> InputError:
    files = Counter({name: entry.size for name, entry in project.files.items()})
    tops: Counter[str] = Counter()
    for name, size in files.items():
        if "/" in name:
            tops[name.partition("/")[0] + "/"] += size
    biggest = (Counter(dict(files.most_common(5))) + Counter(dict(tops.most_common(3)))).most_common()
    return InputError(
        f"the code in {project.root} is {show_size(files.total())}, over the limit of {show_size(max_bytes)}."
        " The biggest parts:" + "".join(f"\n  {show_size(size):>10}  {name}" for name, size in biggest),
        "leave them out with code.exclude, list data under inputs, or raise code.max_size\n"
        "  if the project is on the cluster already, ship nothing: use `chdir: FOLDER` (or --set chdir=FOLDER),"
        " or `hpckit sbatch` or `hpckit bsub`",
    )
