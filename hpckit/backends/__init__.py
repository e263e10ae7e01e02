"""The places that run jobs. Each is imported only when a profile calls for it."""

from __future__ import annotations

import atexit
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.plan.steps import Plan, Step

if TYPE_CHECKING:
    from hpckit.backends.base import Backend

# These have no login node. Each is a package with `backend.BACKEND` and `request.render`.
_SERVICES = ("determined", "gce")


def connect(profile: Profile) -> Backend:
    """The profile's backend. There is one for each process, so that a password is asked for once."""
    return _backend(clusters.freeze(profile))


def render(plan: Plan, step: Step) -> str:
    """What a step is submitted as, worked out offline."""
    if plan.profile.scheduler in _SERVICES:
        return str(import_module(f"hpckit.backends.{plan.profile.scheduler}.request").render(plan, step))
    from hpckit import script

    return script.render(step, plan.profile)


@cache
def _backend(frozen_profile: str) -> Backend:
    profile = clusters.thaw(frozen_profile)
    module = f"{profile.scheduler}.backend" if profile.scheduler in _SERVICES else "nodes" if profile.nodes else "host"
    backend: Backend = import_module(f"hpckit.backends.{module}").BACKEND(profile)
    atexit.register(backend.close)
    return backend
