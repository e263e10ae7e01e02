"""The way from a cluster to this machine, or through it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

from hpckit import feedback, shell, threads
from hpckit.feedback import Advance
from hpckit.formatting import show_names
from hpckit.transfer import listing, tar_reader
from hpckit.transfer.diff import Diff, worth_compressing
from hpckit.transfer.listing import FILE, FileEntry, Listing
from hpckit.transfer.remote import RemoteFiles, finish
from hpckit.transfer.tar_reader import BrokenStream
from hpckit.transfer.target import Target

# What tar says of files that a running job writes or removes.
_CHANGED, _SHRANK = "changed as we read it", "File shrank"
_DENIED = "Permission denied"
_EXPECTED = (_CHANGED, _SHRANK, _DENIED, "No such file", "File removed before", "previous errors", "Error exit")


class Download:
    def __init__(self, remote: RemoteFiles, files: Listing, tops: Iterable[str], target: Target) -> None:
        self.files, self.existing = files, target.survey(tops)
        self.destination = target.title
        self._remote, self._target = remote, target

    def identical(self, names: list[str]) -> set[str]:
        algorithm = self._target.stored_digest or "sha256"
        theirs = self._remote.digests({name: self.files[name].path for name in names}, algorithm)
        return {name for name in names if self._target.digest(name, algorithm) == theirs[name]}

    def carry(self, diff: Diff, advance: Advance) -> None:
        if not diff:
            self._target.tidy()
            return
        with self._target.carrying_out(diff):
            fresh = {}
            for name in listing.in_tree_order(diff.send):
                entry = diff.send[name]
                if entry.kind == FILE and not self._resume(name, entry, advance):
                    fresh[name] = entry
            for name in self._bring(fresh, diff.unread, advance) if fresh else ():
                del diff.send[name]

    def _resume(self, name: str, entry: FileEntry, advance: Advance) -> bool:
        start = self._target.received(name, entry)
        if not start:
            return False
        advance(start)
        path, left = shell.quote(entry.path), entry.size - start
        request = f"tail -c +{start + 1} {path} | head -c {left}; list_paths {path}"
        with self._remote.session.stream(request) as process:
            stored, after = "", b""
            with suppress(BrokenStream):
                rest = _CountedChunks(tar_reader.read_exactly(process.stdout, left), advance)
                stored = self._target.store(name, entry, rest, resume=True)
                after = process.stdout.read()
            finish(process)
        # The two parts fit only if the file is still as it was listed.
        fits = after.startswith(b"f ") and list(listing.records(after)) == [entry]
        if fits:
            self._target.move_in(name, entry, stored)
        return fits

    def _bring(self, files: Listing, unread: list[str], advance: Advance) -> list[str]:
        """Returns the names that didn't come. If some may not be read, they are added to `unread`."""
        doubtful: dict[str, str] = {}
        waiting: dict[str, list[str]] = {}
        for name, entry in files.items():
            waiting.setdefault(entry.path, []).append(name)
        request = "pack | gzip -1" if worth_compressing(files.values()) else "pack"
        with self._remote.session.stream(request) as process:
            paths = listing.nul_list(entry.path for entry in files.values())
            threads.start(_feed, process.stdin, paths)
            try:
                for path, chunks in tar_reader.files(process.stdout):
                    # Only what was asked for is written, and under the name that this side chose.
                    if waiting.get(path):
                        name = waiting[path].pop()
                        contents = _CountedChunks(chunks, advance)
                        stored = self._target.store(name, files[name], contents)
                        # tar fills up a file that shrinks with zeros, and says so only on stderr.
                        if contents.ends_in_zeros:
                            doubtful[name] = stored
                        else:
                            self._target.move_in(name, files[name], stored)
            except BrokenStream as error:
                raise self._remote.failure("read the files", finish(process)[1] or str(error)) from None
            status, stderr = finish(process)
        skipped = [name for names in waiting.values() for name in names]
        missing, denied = ([], skipped) if _DENIED in stderr else (skipped, [])
        unread += denied
        for name, stored in doubtful.items():
            if _SHRANK in stderr:
                missing.append(name)
            else:
                self._target.move_in(name, files[name], stored)
        complaints = [line for line in stderr.splitlines() if not any(phrase in line for phrase in _EXPECTED)]
        if status and complaints:
            raise self._remote.failure("read the files", "\n".join(complaints))
        if busy := [line[5:].rpartition(": ")[0] for line in stderr.splitlines() if _CHANGED in line]:
            feedback.warn(f"these were being written, so a later try may bring more:{show_names(busy, 5)}")
        if missing:
            feedback.warn(f"these were removed or rewritten meanwhile, and didn't come:{show_names(missing, 5)}")
        return missing + denied


def _feed(stdin: IO[bytes], data: bytes) -> None:
    with suppress(OSError, ValueError):
        stdin.write(data)
        stdin.close()


class _CountedChunks:
    """A file's pieces, counted as they pass."""

    def __init__(self, chunks: Iterator[bytes], advance: Advance) -> None:
        self._chunks, self._advance = chunks, advance
        self.ends_in_zeros = False

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            yield chunk
            self._advance(len(chunk))
            self.ends_in_zeros = not chunk[-32:].strip(b"\0")
