"""Gets a job's inputs onto the cluster, and says where each lies there."""

from __future__ import annotations

import re
from pathlib import Path

from hpckit import feedback, shell
from hpckit.backends.base import Backend, Order
from hpckit.errors import InputError


def place(order: Order, backend: Backend) -> dict[str, str]:
    """A shell word for each input's path. It may use `$workdir`."""
    words, here = {}, {}
    for name, source in order.plan.inputs.items():
        where = f"{order.plan.request.source}: inputs.{name}"
        if source.startswith("run:"):
            run, _, path = source.removeprefix("run:").partition("/")
            # A sweep's files have the names that `fetch` gives them.
            folder = "" if re.match(r"points/[\w-]+/\d+(/|$)", path) else "shared/"
            words[name] = '"$workdir"/' + shell.quote(f"runs/{run}/{folder}{path}")
        elif source.startswith("local:"):
            here[name] = Path(source.removeprefix("local:"))
            if not here[name].exists():
                raise InputError(f"{where}: {here[name]} doesn't exist on this machine", "nothing was queued")
        elif source.startswith("gs://"):
            raise InputError(f"{where}: {order.plan.profile.name} can't reach {source}")
        else:
            words[name] = shell.path(source)
    return words | _upload(here, order, backend) if here else words


def _upload(paths: dict[str, Path], order: Order, backend: Backend) -> dict[str, str]:
    from hpckit.transfer import datasets
    from hpckit.transfer.remote import Remote
    from hpckit.transfer.wording import show_count, show_size

    profile, words = order.plan.profile, {}
    with Remote(backend.transport(order.record, bulk=True), profile.name) as remote:
        for name, path in paths.items():
            placed, outcome = datasets.place(remote, path, f"{profile.workdir.rstrip('/')}/inputs")
            # The login node may mount the work folder under another path than the copy host.
            words[name] = '"$workdir"/inputs/' + shell.quote("/".join(placed.split("/")[-3:]))
            if outcome.sent:
                feedback.note(f"inputs.{name}: uploaded {show_count(len(outcome.sent))} ({show_size(outcome.size)})")
    return words
