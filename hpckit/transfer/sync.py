"""Copying by the paths and patterns that a user typed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpckit.transfer import engine, sources
from hpckit.transfer.code.project import Project
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.listing import FOLDER
from hpckit.transfer.remote import RemoteFiles


def upload(remote: RemoteFiles, typed: Sequence[str], dest: str, options: Options) -> Outcome:
    source = sources.here(typed, sources.rules(options.exclude))
    source_id = "\n".join(str(Path(pattern).absolute()) for pattern in typed)
    return engine.send(remote, source, dest, options, source_id=source_id)


def download(remote: RemoteFiles, typed: Sequence[str], dest: str, options: Options) -> Outcome:
    source = sources.there(remote, typed, sources.rules(options.exclude))
    if dest.endswith(("/", "\\")):
        source = source._replace(lone=False)
    source_id = "\n".join([remote.name, *typed])
    return engine.receive(remote, source, Path(dest).expanduser(), options, source_id=source_id)


def mirror(remote: RemoteFiles, project: Project, dest: str, options: Options) -> Outcome:
    """Bring a lasting copy of a project up to date. What was edited or made there is left alone."""
    exclude = sources.rules(options.exclude)
    files = {name: new for name, new in project.files.items() if not exclude.covers(name, new.kind == FOLDER)}
    source = sources.Sources(files, whole=True)
    return engine.send(remote, source, dest, replace(options, protect=True), source_id=str(project.root))
