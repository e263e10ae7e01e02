"""Which files of a run are its outputs, and bringing them home.

Outputs are named as they land: the shared folder's at the top, and a sweep's under points/STEP/POINT/.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hpckit import feedback, folders, shell
from hpckit.errors import HpckitError, InputError
from hpckit.records import Job, Record
from hpckit.transfer import engine, listing, memos, sources
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.ignore import Rules
from hpckit.transfer.listing import FILE, FOLDER, LINK, Entry, Listing
from hpckit.transfer.remote import Remote
from hpckit.transports import Transport


class Contents(NamedTuple):
    files: Listing  # All that the run's folders hold.
    shipped: Collection[str] = ()  # Code that is still as it was unpacked.

    def is_made(self, name: str) -> bool:
        return name not in self.shipped and "__pycache__/" not in name


def fetch(
    transport: Transport, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path, options: Options
) -> Outcome:
    with Remote(transport, record.profile.name, library=shell.source("backends/outputs.sh")) as remote:
        contents = parse(remote.ask(request(record, jobs), f"fetch from run {record.id}"))
        files = choose(contents, record, jobs, globs)
        outcome = engine.receive(remote, sources.Sources(files), to, options, origin=record.id)
    if not options.dry_run:
        kept = set(outcome.kept)
        stamps = {name: _stamp(entry) for name, entry in files.items() if entry.kind == FILE and name not in kept}
        memos.save(_memo(record), memos.load(_memo(record)) | stamps)
    return outcome


def request(record: Record, jobs: Sequence[Job]) -> str:
    """Shell whose output `parse` reads. It needs outputs.sh."""
    places = ["shared", "points"] if len(jobs) == len(record.jobs) else list(_places(record, jobs))
    workdir = shell.path(record.profile.workdir)
    return f"list_outputs {workdir}/runs/{record.id} {shell.join(place.rstrip('/') or 'shared' for place in places)}"


def parse(reply: bytes) -> Contents:
    folder, size, rest = reply.split(b"\0", 2)
    before, root = listing.parse(rest[: int(size)]), listing.decode(folder)
    files: Listing = {}
    for entry in listing.records(rest[int(size) :]):
        name = _landed(entry.path, root)
        if entry.kind == LINK:
            entry = _portable(entry, root)
        if name and entry.kind in (FILE, FOLDER, LINK) and not listing.is_partial(name):
            files[name] = entry
    shipped = {name for name, old in before.items() if name in files and _stamp(old) == _stamp(files[name])}
    listing.add_parents(files)
    return Contents(files, shipped)


def choose(contents: Contents, record: Record, jobs: Sequence[Job], globs: Sequence[str] = ()) -> Listing:
    """What matches `globs`. Without any, the steps' `outputs`, or else all that the jobs made or changed."""
    found = list(_owned(contents.files, _places(record, jobs)))
    made = [each for each in found if contents.is_made(each.name)]
    chosen: list[str] = []
    for glob in globs:
        rules = sources.rules([glob])
        if not (matches := _matching(rules, made) or _matching(rules, found)):
            raise InputError(f"nothing in run {record.id} matches {glob}", f"see `hpckit fetch {record.id} '*' --list`")
        chosen += matches
    if not globs:
        chosen = _declared(made, record, jobs)
    return sources.with_folders(chosen, contents.files)


def never_fetched(contents: Contents, record: Record) -> Listing:
    """The outputs that haven't come to this machine as they are now."""
    fetched = memos.load(_memo(record))
    made = ((name, entry) for name, entry in contents.files.items() if entry.kind == FILE and contents.is_made(name))
    return {name: entry for name, entry in made if fetched.get(name) != _stamp(entry)}


def forget(record: Record) -> None:
    _memo(record).unlink(missing_ok=True)


class _Output(NamedTuple):
    name: str
    own_name: str  # Within the folder that its job started in.
    steps: tuple[str, ...]  # Those that may have made it.


def _places(record: Record, jobs: Sequence[Job]) -> dict[str, tuple[str, ...]]:
    """The jobs' folders, as the start of a name, each with the steps that work there."""
    swept = {step.name for step in record.steps if step.sweep}
    places: dict[str, tuple[str, ...]] = {f"points/{j.step}/{j.point}/": (j.step,) for j in jobs if j.step in swept}
    steps = dict.fromkeys(job.step for job in jobs)
    plain = tuple(step for step in steps if step not in swept)
    if plain or len(jobs) == len(record.jobs):
        places[""] = plain or tuple(steps)
    return places


def _owned(files: Listing, places: dict[str, tuple[str, ...]]) -> Iterator[_Output]:
    for name, entry in files.items():
        own_name = name.split("/", 3)[-1]
        place = name.removesuffix(own_name)
        if place not in places:
            place, own_name = "", name
        if entry.kind != FOLDER and place in places:
            yield _Output(name, own_name, places[place])


def _matching(rules: Rules, outputs: Sequence[_Output]) -> list[str]:
    return [each.name for each in outputs if rules.covers(each.own_name, False) or rules.covers(each.name, False)]


def _declared(made: Sequence[_Output], record: Record, jobs: Sequence[Job]) -> list[str]:
    chosen = []
    for step in map(record.step, dict.fromkeys(job.step for job in jobs)):
        own = [each for each in made if step.name in each.steps]
        completed = all(job.state == "completed" for job in jobs if job.step == step.name)
        if not step.outputs:
            chosen += [each.name for each in own]
        for pattern in step.outputs:
            matches = _matching(sources.rules([pattern]), own)
            if completed and not matches:
                feedback.warn(f"outputs: the job made nothing that matches {pattern}")
            chosen += matches
    return chosen


def _landed(path: str, root: str) -> str:
    if not path.startswith(f"{root}/"):
        raise HpckitError(f"asked for the files in {root}, the cluster offered {path}")
    name = path.removeprefix(f"{root}/")
    return "" if name == "shared" else name.removeprefix("shared/")


def _portable(link: Entry, root: str) -> Entry:
    """Only a link within its job's folder would work here. The others lead to inputs and to the code."""
    steps = link.path.removeprefix(f"{root}/").split("/")
    home = "/".join([root, *steps[: 1 if steps[0] == "shared" else 3]])
    folder = posixpath.dirname(link.path)
    target = posixpath.normpath(posixpath.join(folder, link.link))
    if not f"{target}/".startswith(posixpath.normpath(home) + "/"):
        return link._replace(kind=listing.OTHER)
    return link._replace(link=posixpath.relpath(target, folder)) if link.link.startswith("/") else link


def _stamp(entry: Entry) -> str:
    return f"{entry.kind} {entry.size} {entry.mtime_ns} {entry.link}"


def _memo(record: Record) -> Path:
    return folders.state() / "fetched" / record.id
