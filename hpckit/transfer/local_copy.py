"""The way from files on this machine to a folder or any other `Target`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from hpckit.feedback import Advance
from hpckit.transfer import tar_writer
from hpckit.transfer.diff import Diff
from hpckit.transfer.listing import FILE, Listing
from hpckit.transfer.target import Target


class LocalCopy:
    def __init__(self, files: Listing, tops: Iterable[str], target: Target) -> None:
        existing = self.existing = target.survey(tops)
        # The mode of what is there may be the user's own change.
        there = {name for name, entry in files.items() if name in existing and existing[name].kind == entry.kind}
        self.files = files | {name: files[name]._replace(mode=existing[name].mode) for name in there}
        self.destination = target.title
        self._target = target

    def identical(self, names: list[str]) -> set[str]:
        algorithm = self._target.stored_digest or "sha256"
        digests = {name: tar_writer.digest(self.files[name].path, algorithm) for name in names}
        return {name for name in names if self._target.digest(name, algorithm) == digests[name]}

    def carry(self, diff: Diff, advance: Advance) -> None:
        if not diff:
            self._target.tidy()
            return
        with self._target.carrying_out(diff):
            for name, entry in diff.send.items():
                if entry.kind == FILE:
                    with Path(entry.path).open("rb") as file:
                        stored = self._target.store(name, entry, iter(partial(file.read, tar_writer.CHUNK), b""))
                    self._target.move_in(name, entry, stored)
                    advance(entry.size)
