"""Each scheduler's dialect: what it refuses, how it spells a request, and what its replies mean."""

from __future__ import annotations

from importlib import import_module

from hpckit.config.profile import Profile
from hpckit.schedulers.base import Dialect


def dialect(profile: Profile) -> Dialect:
    found: Dialect = import_module(f"hpckit.schedulers.{profile.scheduler}").DIALECT
    return found
