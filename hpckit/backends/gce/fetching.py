"""Downloads a run's outputs from the bucket."""

import base64
import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from hpckit import feedback
from hpckit.backends.files import outputs
from hpckit.backends.gce.api import NOT_FOUND, GoogleApi
from hpckit.backends.rest import ApiError, Json
from hpckit.errors import HpckitError
from hpckit.feedback import Advance
from hpckit.records import Job, Record
from hpckit.transfer import engine, listing, tar_writer
from hpckit.transfer.destination import Destination, check
from hpckit.transfer.diff import Diff
from hpckit.transfer.listing import FILE, LINK, SECOND, FileEntry, Listing

_PARTS = {"run-dir": "run-dir/", "outputs": ""}  # Folders in the bucket, and the prefix of their files on this machine.


def fetch(
    api: GoogleApi, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path, options: engine.Options
) -> engine.Outcome:
    folder = api.layout.folder(record.id)
    held = dict(api.objects(folder, deep=False))
    if not held:
        raise HpckitError(f"the run's folder is gone: {folder}")
    objects: dict[str, Json] = {}
    files: Listing = {}
    links: Listing = {}
    for part, prefix in _PARTS.items():
        for name, facts in api.objects(f"{folder}/{part}") if f"{part}/" in held else ():
            if name and not name.endswith("/"):  # The console makes an empty object for each folder.
                objects[check(prefix + name)] = facts
                files[prefix + name] = _entry(f"{folder}/{part}/{name}", facts)
        if listed := held.get(f"{part}.links"):
            links |= _links(api, _entry(f"{folder}/{part}.links", listed), prefix)
    listing.add_parents(files)
    files = links | files  # The list may be older than a folder that has taken a link's place.
    listing.add_parents(files)
    chosen = outputs.choose(outputs.Contents(files), record, jobs, globs)
    return engine.receive_by(partial(_BucketDownload, api, objects, chosen), to, options, source_id=record.id)


def _links(api: GoogleApi, listed: FileEntry, prefix: str) -> Listing:
    try:
        targets = dict(json.loads(api.read(listed.path)))
    except (ValueError, TypeError):
        feedback.warn(f"{listed.path} is damaged, so the job's links stay behind")
        return {}
    return {check(prefix + name): FileEntry(LINK, 0o777, 0, listed.mtime_ns, to, "") for name, to in targets.items()}


def _entry(address: str, facts: Json) -> FileEntry:
    updated = datetime.fromisoformat(facts["updated"].replace("Z", "+00:00"))
    return FileEntry(FILE, 0o644, int(facts["size"]), round(updated.timestamp() * 1000) * SECOND // 1000, "", address)


class _BucketDownload:
    def __init__(self, api: GoogleApi, objects: dict[str, Json], files: Listing, destination: Destination) -> None:
        self.files, self.existing = files, destination.survey(name for name in files if "/" not in name)
        self.destination = str(destination.folder)
        self._api, self._objects, self._destination = api, objects, destination

    def identical(self, names: list[str]) -> set[str]:
        theirs = {name: base64.b64decode(self._objects[name].get("md5Hash", "")).hex() for name in names}
        return {name for name in names if tar_writer.digest(self.existing[name].path, "md5") == theirs[name]}

    def carry(self, diff: Diff, advance: Advance) -> None:
        if not diff:
            return
        with self._destination.carrying_out(diff):
            for name, entry in diff.send.items():
                if entry.kind == FILE:
                    start = self._destination.received(name, entry)
                    advance(start)
                    self._destination.write(name, entry, self._chunks(name, start, advance), resume=bool(start))

    def _chunks(self, name: str, start: int, advance: Advance) -> Iterator[bytes]:
        entry = self.files[name]
        if start == entry.size:
            return
        try:
            for chunk in self._api.chunks(entry.path, start, self._objects[name]["generation"]):
                yield chunk
                advance(len(chunk))
        except ApiError as error:
            if error.status != NOT_FOUND:
                raise
            raise HpckitError(f"the job has just replaced {name}", "fetch again") from None
