"""Data that a cluster keeps for many uses: uploaded once, and again only as it changes.

Each version has a folder of its own, so whoever uses an older one never sees it change.
Files that two versions share are hard links.
"""

from pathlib import Path

from hpckit import shell
from hpckit.errors import HpckitError
from hpckit.transfer import engine, listing, memos, sources
from hpckit.transfer.listing import FILE, FOLDER, Entry
from hpckit.transfer.remote import Remote
from hpckit.transfer.turns import turn


def place(remote: Remote, path: Path, store: str) -> tuple[str, engine.Outcome]:
    """Make sure that `store` holds `path` as it is now. Returns where, as an absolute path on the cluster.

    It looks every time, since scratch file systems purge single files.
    """
    name = path.resolve().name or "data"
    try:
        files = {name: _frozen(entry) for name, entry in sources.self_contained(path, name).items()}
    except OSError as error:
        raise HpckitError(f"can't read {error.filename}: {error.strerror}") from None
    origin = memos.key(str(path.resolve()))
    version = memos.key(*sorted(f"{name} {_facts(entry)}" for name, entry in files.items()))
    with turn(memos.key("place", origin, remote.name, store)):
        arguments = shell.join([origin, version, name])
        folder = listing.decode(remote.ask(f"new_version {shell.path(store)} {arguments}", f"write to {store}"))
        options = engine.Options(delete=True, yes=True)
        outcome = engine.send(remote, sources.Sources(files), folder.replace("$", "$$"), options, origin=origin)
    return f"{folder}/{name}", outcome


def _frozen(entry: Entry) -> Entry:
    """Read-only, or one user of the data could change it for all."""
    if entry.kind == FILE:
        return entry._replace(mode=0o500 if entry.mode & 0o100 else 0o400)
    return entry._replace(mode=0o700)


def _facts(entry: Entry) -> str:
    return FOLDER if entry.kind == FOLDER else f"{entry.mode} {entry.size} {entry.mtime_ns} {entry.link}"
