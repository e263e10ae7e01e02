"""Finds each scheduler's folder by name: a built-in one, or a package with a `hpckit.schedulers` entry point."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from hpckit import feedback
from hpckit.errors import HpckitError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_BUILT_IN = {
    "slurm": "hpckit.schedulers.slurm",
    "lsf": "hpckit.schedulers.lsf",
    "direct": "hpckit.schedulers.direct",
    "determined": "hpckit.backends.determined",
    "gce": "hpckit.backends.gce",
}


class Entry(NamedTuple):
    """The `ENTRY` of a scheduler's package: what hpckit has to know of it even while another one is in use."""

    title: str  # Its name in a sentence.
    parts: tuple[str, ...] = ()  # The optional files that its folder has, without their suffixes.
    directive_prefix: str | None = None  # With one, a job file may have `directives.<name>`.
    script_suffixes: tuple[str, ...] = ()  # Of its batch scripts, for `hpckit init`.
    launcher: str | None = None  # Its own, which `Dialect.launch` spells.
    own_keys: Mapping[str, str] = {}  # Job-file keys that others refuse, each with the reason.
    own_commands: str = ""  # A regex for the programs and variables that only its jobs have.
    submit_command: str | None = None  # A machine that has it on the PATH is taken for one of its login nodes.
    folder_variable: str | None = None  # It names the folder that a job was submitted in.
    url_scheme: str | None = None  # Of the addresses that its `storage` part copies to and from.
    step_command: str = ""  # It starts job steps, which may use all that the job has.

    # The registry fills these in.
    name: str = ""
    package: str = ""

    @property
    def folder(self) -> Path:
        return Path(import_module(self.package).__path__[0])

    def load(self, part: str) -> ModuleType:
        return import_module(f"{self.package}.{part}")


@cache
def find(name: str) -> Entry | None:
    """Entry points are slow to read, so a built-in name never looks at them."""
    if name in _BUILT_IN:
        return _entry(name, _BUILT_IN[name])
    if not (point := _entry_points().get(name)):
        return None
    try:
        entry = _entry(name, point.module)
        entry.load("dialect").DIALECT(entry).check_package()
    except Exception as error:  # It then counts as absent, and is in the way only of those who use it.
        cause = f"{point.module}: {type(error).__name__}: {error}"
        feedback.warn(f"the plug-in for the scheduler {name} doesn't load: {cause}")
        return None
    return entry


def get(name: str) -> Entry:
    if entry := find(name):
        return entry
    raise HpckitError(f"the plug-in for the scheduler {name} is missing", "install it beside hpckit")


def entries(*, plug_ins: bool = True) -> Iterator[Entry]:
    """The built-in ones come first, so a search that ends among them reads no entry points."""
    yield from map(get, _BUILT_IN)
    if plug_ins:
        yield from filter(None, map(find, sorted(_entry_points().keys() - _BUILT_IN.keys())))


def directive_prefixes() -> dict[str, str]:
    """Of the schedulers whose batch scripts hpckit reads."""
    readers = (entry for entry in entries() if "importer" in entry.parts)
    return {entry.name: entry.directive_prefix for entry in readers if entry.directive_prefix}


def _entry(name: str, package: str) -> Entry:
    entry: Entry = import_module(package).ENTRY
    return entry._replace(name=name, package=package)


@cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="hpckit.schedulers")}
