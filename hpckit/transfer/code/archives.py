"""Reads a frozen copy's archives on this machine, as snapshot.sh does on a cluster."""

import shutil
import tarfile
import zlib
from pathlib import Path

from hpckit.errors import HpckitError
from hpckit.transfer import listing
from hpckit.transfer.destination import check
from hpckit.transfer.listing import FILE, FOLDER, LINK, SECOND, FileEntry, Listing


def unpack(folder: Path) -> Listing:
    """The files get numbers for names, beside the archives. So no name or link from there reaches this disk."""
    try:
        files = _unpack(folder / "base.tar.gz")
        for gone in (path for path in (folder / "gone.files", folder / "gone.folders") if path.exists()):
            for name in listing.decode(gone.read_bytes()).split("\0"):
                files.pop(listing.own_name(name), None)
        return files | (_unpack(folder / "delta.tar.gz") if (folder / "delta.tar.gz").exists() else {})
    except (tarfile.TarError, zlib.error, EOFError, FileNotFoundError) as error:
        raise HpckitError(f"the archive of the frozen code is damaged: {error}") from None


def _unpack(path: Path) -> Listing:
    files = {}
    with tarfile.open(path, "r:gz", encoding="utf-8") as archive:
        for number, member in enumerate(archive):
            kind = FILE if member.isfile() else FOLDER if member.isdir() else LINK
            stored = path.with_name(f"{path.name}.{number}")
            if kind == FILE and (source := archive.extractfile(member)):
                with stored.open("wb") as file:
                    shutil.copyfileobj(source, file)
            entry = FileEntry(kind, member.mode, member.size, int(member.mtime) * SECOND, member.linkname, str(stored))
            files[check(listing.own_name(member.name))] = entry
    return files
