"""The way from a run's outputs in the bucket to this machine."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from hpckit.backends import outputs
from hpckit.backends.gce.api import NOT_FOUND, Api, GoogleError, Json
from hpckit.errors import HpckitError
from hpckit.feedback import Advance
from hpckit.records import Job, Record
from hpckit.transfer import engine, listing, packing
from hpckit.transfer.landing import Landing, check
from hpckit.transfer.listing import FILE, SECOND, Entry, Listing
from hpckit.transfer.plan import Plan


def fetch(
    api: Api, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path, options: engine.Options
) -> engine.Outcome:
    folder = api.layout.folder(record.id)
    # The console makes an empty object for each folder.
    objects = {name: facts for name, facts in api.objects(f"{folder}/outputs") if name and not name.endswith("/")}
    if not objects and not api.facts(f"{folder}/run.json"):
        raise HpckitError(f"the run's folder is gone: {folder}")
    files = {check(name): _entry(f"{folder}/outputs/{name}", facts) for name, facts in objects.items()}
    listing.add_parents(files)
    chosen = outputs.choose(outputs.Contents(files), record, jobs, globs)
    return engine.receive_by(partial(_Download, api, objects, chosen), to, options, origin=record.id)


def _entry(address: str, facts: Json) -> Entry:
    updated = datetime.fromisoformat(facts["updated"].replace("Z", "+00:00"))
    return Entry(FILE, 0o644, int(facts["size"]), round(updated.timestamp() * 1000) * SECOND // 1000, "", address)


class _Download:
    def __init__(self, api: Api, objects: dict[str, Json], files: Listing, landing: Landing) -> None:
        self.files, self.existing = files, landing.survey(name for name in files if "/" not in name)
        self.destination = str(landing.folder)
        self._api, self._objects, self._landing = api, objects, landing

    def identical(self, names: list[str]) -> set[str]:
        return {name for name in names if _md5(self.existing[name].path) == self._objects[name].get("md5Hash")}

    def carry(self, plan: Plan, advance: Advance) -> None:
        if not plan:
            return
        with self._landing.carrying_out(plan):
            for name, entry in plan.send.items():
                if entry.kind == FILE:
                    start = self._landing.received(name, entry)
                    advance(start)
                    self._landing.write(name, entry, self._chunks(name, start, advance), resume=bool(start))

    def _chunks(self, name: str, start: int, advance: Advance) -> Iterator[bytes]:
        entry = self.files[name]
        if start == entry.size:
            return
        try:
            for chunk in self._api.chunks(entry.path, start, self._objects[name]["generation"]):
                yield chunk
                advance(len(chunk))
        except GoogleError as error:
            if error.status != NOT_FOUND:
                raise
            raise HpckitError(f"the job has just replaced {name}", "fetch again") from None


def _md5(path: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for chunk in packing.read(path):
        digest.update(chunk)
    return base64.b64encode(digest.digest()).decode()
