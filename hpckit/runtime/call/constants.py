"""Describes a module's settings alike on both sides, so that the job can tell which were changed after their import."""

from __future__ import annotations

import sys
from binascii import crc32
from itertools import islice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_DEEPEST, _MOST_ITEMS, _MOST_VALUES = 5, 200, 5000
_PLAIN = (bool, int, float, str, type(None))


def describe(module: str, names: Iterable[str]) -> dict[str, object]:
    """The plain values in those globals, by paths such as `cfg.optimizer['lr']`."""
    present = vars(sys.modules[module])
    found = (pair for name in names if name in present for pair in _values(name, present[name], present["__name__"], 0))
    return dict(islice(found, _MOST_VALUES))


def differences(described: dict[str, tuple[list[str], dict[str, object]]]) -> list[str]:
    """`described` has each module's names, and what `describe` gave for them on the other side."""
    found = []
    for module, (names, theirs) in described.items():
        ours = describe(module, names) if module in sys.modules else theirs
        prefix = "" if module == "__main__" else f"{module}."
        found += [(prefix + path)[:100] for path, value in theirs.items() if ours.get(path, ...) != value]
    return found[:5]


def _values(path: str, value: object, home: str, depth: int) -> Iterator[tuple[str, object]]:
    if type(value) is str:  # It may be a secret.
        yield path, crc32(value.encode(errors="replace"))
    elif type(value) in _PLAIN:
        yield path, value if value == value else "nan"
    if type(value) in _PLAIN or depth == _DEEPEST:
        return
    parts: Iterable[tuple[str, object]] = ()
    if isinstance(value, dict):
        parts = ((f"[{key!r}]", item) for key, item in value.items() if type(key) in _PLAIN)
    elif isinstance(value, (list, tuple)):
        yield f"len({path})", len(value)
        parts = ((f"[{number}]", item) for number, item in enumerate(value))
    elif (value if isinstance(value, type) else type(value)).__module__ in (home, "argparse", "types"):
        parts = ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items() if name[:1] != "_")
    for step, item in list(islice(parts, _MOST_ITEMS)):
        yield from _values(path + step, item, home, depth + 1)
