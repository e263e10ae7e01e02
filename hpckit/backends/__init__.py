"""The backends. Each is imported only when a profile calls for it."""

from __future__ import annotations

import atexit
import threading
from types import ModuleType
from typing import TYPE_CHECKING, cast

from hpckit import feedback, registry
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import missing_extra

if TYPE_CHECKING:
    from hpckit.backends.base import Backend
    from hpckit.plan.steps import Plan, Step

_connecting = threading.Lock()  # Or each thread that comes at once would build its own.
atexit.register(feedback.SCRIPT_CONTEXT.close)


def connect(profile: Profile, *, warm: bool = False) -> Backend:
    """The profile's backend. There is one for each context, so that a password is asked for once.

    With `warm`, a new one starts to connect to its login node while its own modules load.
    """
    frozen, context = clusters.freeze(profile), feedback.current.get()
    opened = cast("dict[str, Backend]", context.backends)
    with _connecting:
        if frozen not in opened:
            opened[frozen] = _open(clusters.thaw(frozen), warm)
            context.callback(lambda: opened.pop(frozen).close())
        return opened[frozen]


def render(plan: Plan, step: Step) -> str:
    """What a step is submitted as, worked out offline."""
    entry = registry.get(plan.profile.scheduler)
    if "backend" in entry.parts:
        return str(entry.load("request").render(plan, step))
    from hpckit import script

    return script.render(step, plan.profile)


def load_service(entry: registry.Entry, part: str, user: str) -> ModuleType:
    """A service's client libraries come with the extra of its name. `user` is what needs them."""
    try:
        return entry.load(part)
    except ImportError as error:
        raise missing_extra(user, entry.name, str(error)) from None


def _open(profile: Profile, warm: bool) -> Backend:
    entry = registry.get(profile.scheduler)
    if "backend" in entry.parts:
        own: type[Backend] = load_service(entry, "backend", "this cluster").BACKEND
        return own(profile)
    if profile.nodes:
        from hpckit.backends.host.nodes import NodesBackend

        return NodesBackend(profile)
    from hpckit import transports

    transport = transports.connect(profile.route)
    if warm:
        transport.warm_up()
    from hpckit.backends.host.backend import HostBackend

    return HostBackend(profile, transport)
