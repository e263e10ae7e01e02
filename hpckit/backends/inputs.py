"""Gets a job's inputs onto the cluster, and says where each lies there."""

from __future__ import annotations

from hpckit import shell
from hpckit.backends.base import Backend, Order
from hpckit.errors import InputError


def place(order: Order, backend: Backend) -> dict[str, str]:
    """A shell word for each input's path. It may use `$workdir`."""
    words = {}
    for name, source in order.plan.inputs.items():
        if source.startswith("run:"):
            run, _, path = source.removeprefix("run:").partition("/")
            words[name] = '"$workdir"/' + shell.quote(f"runs/{run}/shared/{path}")
        elif source.startswith(("local:", "gs://")):
            raise InputError(f"inputs.{name}: {order.plan.profile.name} can't reach {source}")
        else:
            words[name] = shell.path(source)
    return words
