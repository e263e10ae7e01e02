"""Pickles a function and its arguments: by name where the cluster can import all of it, or else by value."""

import importlib
import inspect
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import cloudpickle

from hpckit.errors import InputError
from hpckit.formatting import show_size
from hpckit.runs.calls import script

Call = tuple[tuple[Any, ...], Mapping[str, Any]]

MOST_BYTES = 256 << 20
_PROTOCOL = 4  # The newest that Python 3.7 reads.
_REFUSALS = pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError


class Pickles(NamedTuple):
    function: bytes
    points: list[bytes]
    modules: set[str]  # Those that the cluster has to import.
    by_value: str  # Why it had to be, if it had.


class _NotImportableError(Exception):
    pass


class _ByName(pickle.Pickler):
    def __init__(self, file: io.BytesIO, names: set[tuple[str, str]]) -> None:
        super().__init__(file, _PROTOCOL)
        self._names = names

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType) and value.__name__ != "__main__":
            self._names.add((value.__name__, ""))
            return importlib.import_module, (value.__name__,)
        if not (named := _name_of(value)):
            return NotImplemented
        module, name = named
        if "<" in name:
            raise _NotImportableError(
                "it is a lambda" if "<lambda>" in name else f"{name} is defined inside a function"
            )
        if module == "__main__" and (module, name) not in self._names:
            main = script.running()
            if why := main.obstacle(name.partition(".")[0]) if main else f"{name} is defined in no file":
                raise _NotImportableError(why)
        self._names.add(named)
        known = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))
        if known is not value and getattr(known, "__wrapped__", None) is value:  # As under @hydra.main.
            return getattr, (known, "__wrapped__")
        return NotImplemented


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, names: set[tuple[str, str]]) -> None:
        super().__init__(file, _PROTOCOL)
        self._names = names

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, types.ModuleType):
            self._names.add((value.__name__, ""))
        elif reduced is NotImplemented and (named := _name_of(value)):
            self._names.add(named)
        return reduced


def dumps(function: Callable[..., Any], points: Sequence[Sequence[Call]]) -> Pickles:
    try:
        return _dumps(_ByName, function, points, "")
    except (_NotImportableError, *_REFUSALS) as error:
        reason = str(error)
    try:
        return _dumps(_ByValue, function, points, reason)
    except _REFUSALS as error:
        fix = "pass plain data, and open files and connections inside the function"
        raise InputError(
            f"the function, its arguments or a global that it uses can't be pickled: {error}", fix
        ) from None


def _dumps(
    kind: type[_ByName | _ByValue], function: Callable[..., Any], points: Iterable[Sequence[Call]], reason: str
) -> Pickles:
    names: set[tuple[str, str]] = set()
    size = 0

    def dump(value: object) -> bytes:
        nonlocal size
        kind(file := io.BytesIO(), names).dump(value)
        if (size := size + file.tell()) > MOST_BYTES:
            problem = f"the arguments come to more than the {show_size(MOST_BYTES)} that a submit or a map takes"
            raise InputError(problem, "save the data to a file, name that under `inputs`, and pass its name")
        return file.getvalue()

    pickled = list(map(dump, points))
    head = dump((function, {}))
    own = {name.partition(".")[0] for module, name in names if module == "__main__"}
    if own and not reason and (main := script.running()):
        present = vars(sys.modules["__main__"])
        values = {name: present[name] for name in main.assigned(own) if name in present}
        size -= len(head) if values else 0
        head = dump((function, values)) if values else head
    return Pickles(head, pickled, {module for module, _ in names if not (reason and module == "__main__")}, reason)


def _name_of(value: object) -> tuple[str, str] | None:
    """Of a function or a class, or a wrapper that has taken a function's name."""
    if not callable(value) or inspect.ismethod(value):
        return None
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    return (module, name) if isinstance(module, str) and isinstance(name, str) else None
