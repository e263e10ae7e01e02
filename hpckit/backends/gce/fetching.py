"""Copies a run's outputs from the bucket."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from hpckit import feedback
from hpckit.backends.files import choosing, outputs
from hpckit.backends.files.contents import Contents
from hpckit.backends.gce import objects
from hpckit.backends.gce.agent import work_folder
from hpckit.backends.gce.api import GoogleApi
from hpckit.backends.gce.objects import ObjectTree
from hpckit.backends.gce.routes import BucketDownload
from hpckit.backends.gce.target import BucketPlace
from hpckit.errors import HpckitError, InputError
from hpckit.formatting import show_names
from hpckit.records import Job, Record
from hpckit.transfer import engine, listing
from hpckit.transfer.destination import check
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.gitignore import Rules
from hpckit.transfer.listing import LINK, FileEntry, Listing
from hpckit.transfer.sources import Sources
from hpckit.transfer.target import UrlPlace

_PARTS = {"run-dir": "run-dir/", "outputs": ""}  # Folders in the bucket, and the prefix of their files on this machine.


def fetch(
    api: GoogleApi, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path | UrlPlace, options: Options
) -> Outcome:
    if isinstance(to, BucketPlace):
        if f"{to.address}/".startswith(f"{api.layout.folder(record.id)}/"):
            raise InputError(f"{to.address} is in the run's own folder, which `clean` deletes", "name another folder")
        to = replace(to, api=api)  # One request names both objects, so the profile's endpoint holds for both.
    tree, folder = ObjectTree(api), api.layout.folder(record.id)
    for name, _ in api.objects(folder, deep=False):
        if name.startswith("kept-") and name.endswith("/"):
            feedback.note(f"Later changes on a VM lie apart from the outputs: `hpckit sync {folder}/{name} DIR`.")
    chosen = choosing.choose(contents(api, record, tree), record, jobs, globs)
    if tree.misfits:
        feedback.warn(f"{objects.MISFITS}, and stay behind:{show_names(tree.misfits, 5)}")
    outcome = engine.receive_from(partial(BucketDownload, tree), Sources(chosen), to, options, source_id=record.id)
    if not options.dry_run:
        outputs.note_fetched(record, chosen, outcome)
    return outcome


def contents(api: GoogleApi, record: Record, tree: ObjectTree | None = None) -> Contents:
    tree, folder = tree or ObjectTree(api), api.layout.folder(record.id)
    held = dict(api.objects(folder, deep=False))
    if not held or work_folder.is_half_deleted(held):
        raise HpckitError(f"the run's folder is gone: {folder}")
    files: Listing = {}
    links: Listing = {}
    for part, prefix in _PARTS.items():
        if f"{part}/" in held:
            files |= {prefix + name: entry for name, entry in tree.scan(f"{folder}/{part}/", "", Rules())}
        if listed := held.get(f"{part}.links"):
            links |= _links(api, objects.as_file(f"{folder}/{part}.links", listed), prefix)
    listing.add_parents(files)
    files = links | files  # The list may be older than a folder that has taken a link's place.
    listing.add_parents(files)
    return Contents(files)


def _links(api: GoogleApi, listed: FileEntry, prefix: str) -> Listing:
    try:
        targets = dict(json.loads(api.read(listed.path)))
    except (ValueError, TypeError):
        feedback.warn(f"{listed.path} is damaged, so the job's links stay behind")
        return {}
    folder = listed.path.removesuffix(".links")
    return {
        check(prefix + name): FileEntry(LINK, 0o777, 0, listed.mtime_ns, to, f"{folder}/{name}")
        for name, to in targets.items()
    }
