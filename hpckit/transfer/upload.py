"""The way from this machine to a cluster: unpack aside, then put in place by rename."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hpckit import shell
from hpckit.feedback import Advance
from hpckit.transfer import listing, packing
from hpckit.transfer.landing import RESUMABLE
from hpckit.transfer.listing import FILE, FOLDER, SECOND, Entry, Listing
from hpckit.transfer.plan import Plan, landed_mode, worth_compressing
from hpckit.transfer.remote import Remote
from hpckit.transports.base import Process

_BATCH = 200  # Paths on one command line.


class Upload:
    def __init__(
        self, remote: Remote, files: Listing, dest: str, stage: str, tops: Iterable[str], *, lone: bool
    ) -> None:
        """`dest` is a shell word. With `lone`, it may be the one file's new name."""
        names = shell.join(top or "." for top in tops)
        reply = remote.ask(f"survey {dest} {stage} {int(lone)} {names}", "look at the destination")
        folder, new_name, group, records = reply.split(b"\0", 3)
        self.folder = listing.decode(folder).rstrip("/") or "/"
        self.destination = f"{remote.name}:{self.folder}"
        self.files = {listing.decode(new_name): next(iter(files.values()))} if new_name else files
        found = listing.parse(records)
        self.existing = {name: entry for name, entry in found.items() if not listing.is_partial(name)}
        self._remote, self._stage, self._untidy = remote, stage, stage in found
        self._setgid = stat.S_ISGID if group == b"1" else 0
        self._left: Listing = {}  # By earlier tries, each at STAGE/TRY/files/NAME.
        for path, entry in sorted(found.items(), key=lambda pair: pair[1].size) if self._untidy else ():
            if path.startswith(f"{stage}/old.") and entry.kind == FILE and path.count("/") > 2:
                self._left[path.split("/", 3)[3]] = entry._replace(path=path)

    def identical(self, names: list[str]) -> set[str]:
        theirs = self._remote.digests([f"{self.folder}/{name}" for name in names])
        pairs = zip(names, theirs, strict=True)
        return {name for name, digest in pairs if packing.digest(self.files[name].path) == digest}

    def carry(self, plan: Plan, advance: Advance) -> None:
        if not plan and not self._untidy:
            return
        adopted = {name for name, entry in plan.send.items() if self._adopt(name, entry, advance)}
        fresh = {name: entry for name, entry in plan.send.items() if name not in adopted}
        attempt, compress = os.urandom(4).hex(), worth_compressing(fresh.values())
        arguments = shell.join([self.folder, self._stage, attempt, "-xzpf" if compress else "-xpf"])
        with self._remote.stream(f"receive {arguments}") as process:
            with suppress(ConnectionError):  # The cluster has stopped reading, and says why below.
                archive = packing.Writer(process.stdin, compress=compress)
                for name in listing.in_tree_order(fresh):
                    entry = fresh[name]
                    if entry.kind == FOLDER:
                        entry = entry._replace(mode=landed_mode(entry) | self._setgid)
                    archive.add(f"files/{name}", entry, lambda chunk: advance(len(chunk)))
                commit = self._commit(plan, fresh, adopted, f"{self._stage}/live.{attempt}/files")
                archive.add_bytes("commit", listing.encode("\n".join(commit) + "\n"))
                archive.finish()
            self._finish(process)

    def _adopt(self, name: str, entry: Entry, advance: Advance) -> bool:
        """Take over what an earlier try left of a file, and send the rest of it."""
        left = self._left.get(name)
        if left is None or entry.kind != FILE or left.size > entry.size:
            return False
        if (left.size, left.mode) == (entry.size, entry.mode) and listing.same_time(left.mtime_ns, entry.mtime_ns):
            advance(entry.size)
            return True
        if left.size < RESUMABLE:
            return False
        advance(left.size)
        path = f"{self.folder}/{left.path}"
        word = shell.quote(path)
        with self._remote.stream(f"chmod u+w {word} && cat >>{word}") as process:
            with suppress(ConnectionError):
                for chunk in packing.read(entry.path, start=left.size, size=entry.size - left.size):
                    process.stdin.write(chunk)
                    advance(len(chunk))
            self._finish(process)
        # Nothing says which version the first part came from, so only the contents can tell.
        if self._remote.digests([path]) == [packing.digest(entry.path)]:
            self._remote.ask(f"{_touch(path, entry)} && chmod {entry.mode:o} {word}", "finish a file")
            return True
        advance(-entry.size)
        return False

    def _commit(self, plan: Plan, fresh: Listing, adopted: set[str], staged: str) -> Iterator[str]:
        doomed = listing.in_tree_order(plan.remove)[::-1]
        yield from _batches("rm -f --", [name for name in doomed if plan.remove[name].kind != FOLDER])
        yield from _batches("rmdir --", [name for name in doomed if plan.remove[name].kind == FOLDER])
        # A new folder moves as a whole, and the files for an old one move together: few processes either way.
        moves: dict[str, list[str]] = {}
        for name in fresh:
            if (parent := name.rpartition("/")[0]) not in fresh:
                moves.setdefault(parent, []).append(f"{staged}/{name}")
        for name in adopted:
            moves.setdefault(name.rpartition("/")[0], []).append(self._left[name].path)
        for parent in sorted(moves):
            yield from _batches("mv -f --", moves[parent], shell.quote(f"./{parent}/"))
        modes: dict[int, list[str]] = {}
        for name, entry in plan.adjust.items():
            if landed_mode(entry) != self.existing[name].mode:
                modes.setdefault(landed_mode(entry), []).append(name)
            if entry.kind == FILE and not listing.same_time(entry.mtime_ns, self.existing[name].mtime_ns):
                yield _touch(f"./{name}", entry)
        for mode, names in modes.items():
            yield from _batches(f"chmod -- {mode:03o}", names)

    def _finish(self, process: Process) -> None:
        status, stderr = self._remote.finish(process)
        if status:
            raise self._remote.failure(f"write to {self.folder}", stderr)


def _batches(command: str, paths: list[str], last: str = "") -> Iterator[str]:
    for start in range(0, len(paths), _BATCH):
        yield f"{command} {shell.join(paths[start : start + _BATCH])} {last}"


def _touch(path: str, entry: Entry) -> str:
    seconds, fraction = divmod(max(entry.mtime_ns, 0), SECOND)
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"touch -c -d {moment}.{fraction:09d}Z {shell.quote(path)}"
