"""Python values as the text, lists and mappings of a job. No value becomes its printed text by accident."""

import datetime
import numbers
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from itertools import islice
from typing import Any, TypeAlias

from hpckit.errors import InputError

Plain: TypeAlias = "str | list[Plain] | dict[str, Plain] | None"

MAX_VALUES = 500_000  # A generator may never end, and YAML's aliases multiply.
MAX_DEPTH = 32


def plain(value: object, key: str = "", depth: int = 0) -> Plain:
    """`key` says where the value stands, for errors."""
    if type(value) is str:
        return value
    if depth > MAX_DEPTH:
        raise _error(key[:60], f"nested more than {MAX_DEPTH} deep", "does it hold itself?")
    if (value := _unwrapped(value)) is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        names = {_name(name, key): item for name, item in value.items()}
        if len(names) < len(value):
            raise _error(key, "two of its keys are the same as text", "keep one of the two")
        return {name: plain(item, f"{key}.{name}" if key else name, depth + 1) for name, item in names.items()}
    if _is_list(value):
        return [plain(item, key, depth + 1) for item in _items(value, key)]
    return text(value, key)


def text(value: object, key: str) -> str:
    """One value, as a command line would have it."""
    value = _unwrapped(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, datetime.timedelta) and value >= datetime.timedelta(0):
        minutes, seconds = divmod(value // datetime.timedelta(seconds=1), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}{f'.{value.microseconds:06}' * bool(value.microseconds)}"
    uuid = getattr(sys.modules.get("uuid"), "UUID", str)  # Slow to import, and whoever has one has done so.
    if isinstance(value, str | numbers.Number | datetime.date | datetime.time | uuid):
        return str(value)
    if callable(value):
        raise _error(key, "a function or class can't be sent", "put it in a script, and give the command that runs it")
    raise _error(key, f"expected text, a number or a path, not {_kind(value)}", "pass the text that the job should see")


def arguments(args: object) -> list[str]:
    if args is None or (isinstance(args, str) and not args):
        return []
    if not _is_list(args) or isinstance(args, Mapping):
        raise _error("args", f"expected a list, not {_kind(args)}", 'give each word apart, as in ["--lr", 0.1]')
    return [text(argument, "args") for argument in _items(args, "args")]


def overrides(given: object) -> dict[str, object]:
    """What `set` asks for. Text stays the user's own, since `--set` reads YAML in it."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return {}
    if not isinstance(given, Mapping):
        raise _error("set", f"expected a dict, not {_kind(given)}", 'write it like {"resources.time": "2h"}')
    found: dict[str, object] = {}
    for name, value in given.items():
        converted = plain(value, f"set: {name}")
        found[_name(name, "set")] = converted if isinstance(converted, list | dict) else value
    return found


def count(value: object, key: str) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < 0:
        raise _error(key, "expected a whole number from 0 up")
    return int(value)


def _unwrapped(value: Any) -> Any:
    """What an enum's member or an array without dimensions stands for, in NumPy, PyTorch or JAX."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, type | str | bytes) or getattr(value, "ndim", None) != 0 or not hasattr(value, "item"):
        return value
    if (kind := getattr(getattr(value, "dtype", None), "kind", "")) in ("m", "M"):
        # NumPy's times: `item` gives a bare count of nanoseconds, and a date only for coarser units.
        return str(value) if kind == "M" else value.astype("m8[us]").item()
    # A float32 prints as 0.1, and as a Python float it would be 0.10000000149011612.
    return scalar if isinstance(scalar := value[()], numbers.Number) else value.item()


def _is_list(value: object) -> bool:
    # A table would give its columns' names, and bytes their codes.
    single = isinstance(value, str | bytes | bytearray | memoryview | os.PathLike) or hasattr(value, "columns")
    return isinstance(value, Iterable) and not single


def _items(value: Any, key: str) -> Iterable[object]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        raise _error(key, "a set has no order", "pass a list, such as sorted(...)")
    items = list(islice(value, MAX_VALUES + 1))
    if len(items) > MAX_VALUES:
        raise _error(key, f"more than {MAX_VALUES:,} values")
    if not items and isinstance(value, Iterator):
        raise _error(key, "the iterator is empty, or an earlier call has used it up", "pass a list")
    return items


def _name(name: object, key: str) -> str:
    return name if type(name) is str else text(name, f"a key of {key or 'the job'}")


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _error(key: str, problem: str, fix: str | None = None) -> InputError:
    return InputError(f"{key}: {problem}" if key else problem, fix)
