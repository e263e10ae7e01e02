"""The way from a cluster to this machine."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

from hpckit import feedback, shell
from hpckit.errors import HpckitError
from hpckit.feedback import Advance
from hpckit.transfer import listing, packing, unpacking
from hpckit.transfer.landing import Landing
from hpckit.transfer.listing import FILE, Entry, Listing
from hpckit.transfer.plan import Plan, worth_compressing
from hpckit.transfer.remote import Remote
from hpckit.transfer.unpacking import BrokenStream
from hpckit.transfer.wording import show_names

# What tar says of files that a running job writes or removes.
_HARMLESS = ("changed as we read it", "No such file", "File removed before", "previous errors", "Error exit")


class Download:
    def __init__(self, remote: Remote, files: Listing, landing: Landing, tops: Iterable[str]) -> None:
        self.files, self.existing = files, landing.survey(tops)
        self.destination = str(landing.folder)
        self._remote, self._landing = remote, landing

    def identical(self, names: list[str]) -> set[str]:
        theirs = self._remote.digests([self.files[name].path for name in names])
        pairs = zip(names, theirs, strict=True)
        return {name for name, digest in pairs if packing.digest(f"{self.destination}/{name}") == digest}

    def carry(self, plan: Plan, advance: Advance) -> None:
        if not plan:
            self._landing.tidy()
            return
        with self._landing.carrying_out(plan):
            fresh = {}
            for name in listing.in_tree_order(plan.send):
                entry = plan.send[name]
                if entry.kind == FILE and not self._resume(name, entry, advance):
                    fresh[name] = entry
            for name in self._bring(fresh, advance) if fresh else ():
                del plan.send[name]

    def _resume(self, name: str, entry: Entry, advance: Advance) -> bool:
        start = self._landing.received(name, entry)
        if not start:
            return False
        advance(start)
        with self._remote.stream(f"tail -c +{start + 1} {shell.quote(entry.path)}") as process:
            rest = _counted(unpacking.read_exactly(process.stdout, entry.size - start), advance)
            try:
                self._landing.write(name, entry, rest, resume=True)
            except BrokenStream:
                self._remote.finish(process)  # It raises if the connection broke. Otherwise the file did.
                return False
        return True

    def _bring(self, files: Listing, advance: Advance) -> list[str]:
        """Returns the names that vanished before their turn."""
        waiting: dict[str, list[str]] = {}
        for name, entry in files.items():
            waiting.setdefault(entry.path, []).append(name)
        request = "pack | gzip -1" if worth_compressing(files.values()) else "pack"
        with self._remote.stream(request) as process:
            paths = listing.nul_list(entry.path for entry in files.values())
            threading.Thread(target=_feed, args=(process.stdin, paths), daemon=True).start()
            try:
                for member, chunks in unpacking.members(process.stdout):
                    # Only what was asked for is written, and under the name that this side chose.
                    if waiting.get(member.name) and member.isreg():
                        name = waiting[member.name].pop()
                        self._landing.write(name, files[name], _counted(chunks, advance))
            except BrokenStream as error:
                raise self._remote.failure("read the files", self._remote.finish(process)[1] or str(error)) from None
            status, stderr = self._remote.finish(process)
        complaints = [line for line in stderr.splitlines() if not any(words in line for words in _HARMLESS)]
        if status and complaints:
            if "File shrank" in stderr:
                raise HpckitError(f"a file was rewritten while it was read: {complaints[0]}", "try again")
            raise self._remote.failure("read the files", "\n".join(complaints))
        if busy := [line[5:].rpartition(": ")[0] for line in stderr.splitlines() if _HARMLESS[0] in line]:
            feedback.warn(f"these were being written, so a later try may bring more:{show_names(busy, 5)}")
        if missing := [name for names in waiting.values() for name in names]:
            feedback.warn(f"these vanished before they could be read:{show_names(missing, 5)}")
        return missing


def _feed(stdin: IO[bytes], data: bytes) -> None:
    with suppress(OSError, ValueError):
        stdin.write(data)
        stdin.close()


def _counted(chunks: Iterator[bytes], advance: Advance) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk
        advance(len(chunk))
