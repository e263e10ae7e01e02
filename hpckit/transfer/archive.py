"""The way from an archive to a folder of this machine, for services that offer no shell."""

from collections.abc import Callable
from typing import IO

from hpckit.errors import UnreachableError
from hpckit.feedback import Advance
from hpckit.transfer import listing, packing, unpacking
from hpckit.transfer.landing import Landing, check
from hpckit.transfer.listing import FILE, FOLDER, LINK, SECOND, Entry, Listing
from hpckit.transfer.plan import Plan


class Archive:
    def __init__(self, stream: IO[bytes], landing: Landing, select: Callable[[Listing], Listing]) -> None:
        self.files = select(_unpack(stream, landing))
        self.existing = landing.survey({name.partition("/")[0] for name in self.files})
        self.destination = str(landing.folder)
        self._landing = landing

    def identical(self, names: list[str]) -> set[str]:
        digest = packing.digest
        return {name for name in names if digest(self.files[name].path) == digest(self.existing[name].path)}

    def carry(self, plan: Plan, advance: Advance) -> None:
        with self._landing.carrying_out(plan):
            for name, entry in plan.send.items():
                if entry.kind == FILE:
                    self._landing.move_in(name, entry, entry.path)
                    advance(entry.size)


def _unpack(stream: IO[bytes], landing: Landing) -> Listing:
    """Contents go into numbered files, so no name in the archive is used before it has been checked."""
    files: Listing = {}
    with landing.errors():
        landing.stage.mkdir(parents=True, exist_ok=True)
        try:
            for number, (member, chunks) in enumerate(unpacking.members(stream)):
                if not (name := listing.own_name(member.name)):
                    continue
                path = landing.stage / str(number)
                entry = Entry(FILE, member.mode & 0o777, 0, int(member.mtime * SECOND), "", str(path))
                if member.islnk() and (first := files.get(listing.own_name(member.linkname))):
                    chunks = packing.read(first.path)
                elif member.isdir() or member.issym():
                    files[check(name)] = entry._replace(kind=LINK if member.issym() else FOLDER, link=member.linkname)
                    continue
                elif not member.isreg():
                    continue
                with path.open("wb") as file:
                    file.writelines(chunks)
                    files[check(name)] = entry._replace(size=file.tell())
        except unpacking.BrokenStream as error:
            raise UnreachableError(f"the archive is cut short or damaged: {error}", "try again") from None
    listing.add_parents(files)
    return files
