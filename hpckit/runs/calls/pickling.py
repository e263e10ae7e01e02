"""Pickles a function and its arguments: by name where the cluster can import all of it, or else by value."""

import inspect
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import cloudpickle

from hpckit.errors import InputError
from hpckit.formatting import show_size
from hpckit.runs.calls import script
from hpckit.runs.calls.script import NotImportableError

Call = tuple[tuple[Any, ...], Mapping[str, Any]]
_Names = set[tuple[str, str]]  # Each a module, and a name in it.

MOST_BYTES = 256 << 20
_PROTOCOL = 4  # The newest that Python 3.7 reads.
_CACHED = type(lru_cache(int))
_REFUSALS = pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError


class Pickles(NamedTuple):
    function: bytes
    points: list[bytes]
    modules: set[str]  # Those that the cluster has to import.
    from_script: set[str]  # The names that it takes from `__main__`.
    by_value: str  # Why it had to be, if it had.


class _ByName(pickle.Pickler):
    def __init__(self, file: io.BytesIO, names: _Names) -> None:
        super().__init__(file, _PROTOCOL)
        self._names = names

    def reducer_override(self, value: Any) -> Any:
        if not (named := _name_of(value)):
            return NotImplemented
        module, name = named
        if "<" in name:
            raise NotImportableError("it is a lambda" if "<lambda>" in name else f"{name} is defined inside a function")
        if module == "__main__" and not script.running():
            raise NotImportableError(f"{name} is defined in no file")
        self._names.add(named)
        known = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))
        if known is not value and getattr(known, "__wrapped__", None) is value:  # As under @hydra.main.
            return getattr, (known, "__wrapped__")
        return NotImplemented


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, names: _Names) -> None:
        super().__init__(file, _PROTOCOL)
        self._names = names

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHED) and value.__module__ == "__main__":  # It would go by name.
            return lru_cache, (value.__wrapped__, value.cache_parameters()["typed"])
        reduced = super().reducer_override(value)
        if isinstance(value, types.ModuleType):
            self._names.add((value.__name__, ""))
        elif reduced is NotImplemented and (named := _name_of(value)):
            self._names.add(named)
        return reduced


def dumps(function: Callable[..., Any], points: Sequence[Sequence[Call]], *, shares_files: bool) -> Pickles:
    """`shares_files` says that the job works among this machine's files."""
    try:
        return _by_name(function, points, shares_files)
    except (NotImportableError, *_REFUSALS) as error:
        reason = str(error)
    try:
        names: _Names = set()
        head, *pickled = _dump_all(_ByValue, [(function, {}), *points], names)
    except _REFUSALS as error:
        problem = f"the function, its arguments or a global that it uses can't be pickled: {error}"
        raise InputError(problem, "pass plain data, and open files and connections inside the function") from None
    return Pickles(head, pickled, {module for module, _ in names} - {"__main__"}, set(), reason)


def _by_name(function: Callable[..., Any], points: Sequence[Sequence[Call]], shares_files: bool) -> Pickles:
    names: _Names = set()
    head, *pickled = _dump_all(_ByName, [(function, {}), *points], names)
    main, present, own = script.running(), vars(sys.modules["__main__"]), set[str]()
    # The globals that go along may lead to more of the script's classes.
    while main and own != (own := {name.partition(".")[0] for module, name in names if module == "__main__"}):
        values = {name: present[name] for name in main.globals_for(own, shares_files=shares_files) if name in present}
        if values:
            (head,) = _dump_all(_ByName, [(function, values)], names, sum(map(len, pickled)))
    return Pickles(head, pickled, {module for module, _ in names}, own, "")


def _dump_all(kind: type[_ByName | _ByValue], values: Iterable[object], names: _Names, size: int = 0) -> list[bytes]:
    """`names` gets those of the functions and classes in them. `size` is of what has been pickled already."""
    pickles = []
    for value in values:
        kind(file := io.BytesIO(), names).dump(value)
        if (size := size + file.tell()) > MOST_BYTES:
            problem = f"the arguments come to more than the {show_size(MOST_BYTES)} that a submit or a map takes"
            raise InputError(problem, "save the data to a file, name that under `inputs`, and pass its name")
        pickles.append(file.getvalue())
    return pickles


def _name_of(value: object) -> tuple[str, str] | None:
    """Of a function or a class, or a wrapper that has taken a function's name."""
    if not callable(value) or inspect.ismethod(value):
        return None
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    return (module, name) if isinstance(module, str) and isinstance(name, str) else None
