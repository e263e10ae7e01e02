"""Copying by the paths and patterns that a user typed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpckit.transfer import engine, sources
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.listing import FOLDER
from hpckit.transfer.project import Project
from hpckit.transfer.remote import Remote


def upload(remote: Remote, typed: Sequence[str], dest: str, options: Options) -> Outcome:
    source = sources.here(typed, sources.rules(options.exclude))
    origin = "\n".join(str(Path(pattern).absolute()) for pattern in typed)
    return engine.send(remote, source, dest, options, origin=origin)


def download(remote: Remote, typed: Sequence[str], dest: str, options: Options) -> Outcome:
    source = sources.there(remote, typed, sources.rules(options.exclude))
    if dest.endswith(("/", "\\")):
        source = source._replace(lone=False)
    origin = "\n".join([remote.name, *typed])
    return engine.receive(remote, source, Path(dest).expanduser(), options, origin=origin)


def mirror(remote: Remote, project: Project, dest: str, options: Options) -> Outcome:
    """Bring a lasting copy of a project up to date. What was edited or made there is left alone."""
    exclude = sources.rules(options.exclude)
    files = {name: new for name, new in project.files.items() if not exclude.covers(name, new.kind == FOLDER)}
    source = sources.Sources(files, whole=True)
    return engine.send(remote, source, dest, replace(options, protect=True), origin=str(project.root))
