"""Lists and reads a run's files where they lie, for `ls` and `cat`."""

import posixpath
import time
from collections.abc import Iterator
from contextlib import suppress

from hpckit import backends, feedback
from hpckit.backends.files import choosing
from hpckit.backends.files.run_folder import FilePiece, RunFolder
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.formatting import show_name
from hpckit.runs import log_starts, waiting
from hpckit.runs.logs import PIECE
from hpckit.runs.selection import Selection
from hpckit.transfer import globs
from hpckit.transfer.listing import Listing

_OVERLAP = 4096  # Each read repeats so much of the last, to see that it is still the same file.
_LONGEST_GAP = 10


def entries(selection: Selection, pattern: str) -> Listing:
    """A folder's top, one file, or what a pattern matches. Names count from the selection's own folder."""
    record, start = selection.record, _start(selection)
    is_wild = globs.has_wildcard(pattern) or globs.expand_braces(pattern) != [pattern]
    name = "" if is_wild and ".." not in pattern.split("/") else _name(selection, pattern)
    with backends.connect(record.profile).open_folder(record) as folder:
        if is_wild:
            files = folder.contents(selection.jobs, [pattern]).files
            found = {name: files[name] for name in choosing.wanted(files, record, selection.jobs, [pattern])}
            name = "" if found else _name(selection, pattern)  # It may be a name such as lr[0.1].
        if name or not is_wild:
            if (listed := folder.entries(name)) is None:
                raise _missing(selection, pattern, folder)
            found = {posixpath.join(name, child).removesuffix("/"): entry for child, entry in listed.items()}
            if folder.lacks and "" not in listed:
                feedback.note(f"Not listed: {folder.lacks}.")
    return {name.removeprefix(start): entry for name, entry in sorted(found.items())}


def read(selection: Selection, path: str, *, tail: int | None, follow: bool) -> Iterator[bytes]:
    """With `follow`, it waits for the file, and goes on until the selection's jobs have ended."""
    with backends.connect(selection.record.profile).open_folder(selection.record) as folder:
        reader = _FileReader(folder, _name(selection, path), tail, follow)
        if follow:
            changed = due = time.monotonic()
            for _ in waiting.watch(selection):
                if time.monotonic() < due:
                    continue
                with suppress(UnreachableError):  # The next poll connects again, or gives up.
                    for data in reader.read_on():
                        changed = time.monotonic()
                        yield data
                # Each read takes a few processes on the login node.
                due = time.monotonic() + min(max(1, (time.monotonic() - changed) / 10), _LONGEST_GAP)
        yield from reader.read_on()
        if not reader.is_found:
            raise _missing(selection, path, folder)


class _FileReader:
    def __init__(self, folder: RunFolder, name: str, tail: int | None, follows: bool) -> None:
        self._folder, self._name, self._tail, self._follows = folder, name, tail, follows
        self._position, self._last = 0, b""
        self.is_found = False

    def read_on(self) -> Iterator[bytes]:
        """Up to where the file ends now."""
        if (tail := self._tail) is not None:
            self._position, self._tail = self._find_start(tail), None
        end = None
        while end is None or self._position < end:
            piece = self._folder.read(self._name, self._position - len(self._last), PIECE)
            if not piece and (self._follows or end is None):
                return
            if not (piece and piece.data.startswith(self._last)):
                if not self._follows:
                    raise HpckitError(f"{show_name(self._name)} was replaced while it was read", "read it again")
                feedback.note(f"{show_name(self._name)} was written anew, so it is shown from its start.")
                self._position, self._last, end = 0, b"", None
                continue
            self.is_found, end = True, piece.total if end is None else end
            if not (new := piece.data[len(self._last) :]):
                if self._position < end and not self._follows:
                    raise HpckitError(f"{show_name(self._name)} can't be read to its end", "read it again")
                return
            self._position, self._last = self._position + len(new), piece.data[-_OVERLAP:]
            yield new

    def _find_start(self, lines: int) -> int:
        search = log_starts.last_lines(lines, 1 << 14)
        try:
            wanted = next(search)
            while True:
                wanted = search.send((self._folder.read(self._name, *wanted) or FilePiece(0, b"", 0))[:2])
        except StopIteration as found:
            position, is_cut = found.value
        if is_cut:
            feedback.warn(f"a line in {show_name(self._name)} is longer than 1 MiB, so the tail starts within it")
        return int(position)


def _start(selection: Selection) -> str:
    if selection.step is None or not selection.record.step(selection.step).sweep:
        return ""
    return f"points/{selection.step}/" + ("" if selection.point is None else f"{selection.point}/")


def _name(selection: Selection, path: str) -> str:
    name = posixpath.normpath(path or ".")
    if name.startswith("/") or name.partition("/")[0] == "..":
        fix = "write it as `hpckit ls` shows it; `hpckit sync` copies any other file"
        raise InputError(f"{show_name(path)} is no path within the run's folder", fix)
    return (_start(selection) + ("" if name == "." else name)).removesuffix("/")


def _missing(selection: Selection, path: str, folder: RunFolder) -> HpckitError:
    record = selection.record
    if not path:
        return HpckitError(
            f"{selection.reference} has no folder{'' if any(j.attempt for j in selection.jobs) else ' yet'}"
        )
    fixes = [f"see `hpckit ls {selection.reference}`"]
    swept = (job for job in selection.jobs if selection.point is None and record.step(job.step).sweep)
    if record.chdir and globs.has_wildcard(path) and not path.startswith("**"):
        fixes.append(f"a pattern counts from the top of {record.chdir}; **/{path} searches all of it")
    elif job := next(swept, None):
        fixes.append(f"each point has a folder of its own, as in: hpckit ls {record.id}/{record.part_name(job)}")
    elif record.chdir and _start(selection):
        fixes.append(f"a point's own folder is $HPCKIT_POINT_DIR; for {record.chdir}, name the whole run")
    if folder.lacks:
        fixes.append(f"the folder lacks {folder.lacks}; `hpckit fetch {record.id} --code` brings the code")
    return InputError(f"{selection.reference} has no {show_name(path)}", "\n  ".join(fixes))
