"""Each scheduler's dialect: what it refuses, how it spells a request, and what its replies mean."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpckit import registry

if TYPE_CHECKING:
    from hpckit.schedulers.base import Dialect


def dialect(name: str) -> Dialect:
    entry = registry.get(name)
    found: Dialect = entry.load("dialect").DIALECT(entry)
    return found
