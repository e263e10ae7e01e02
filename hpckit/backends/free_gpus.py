"""Asks a scheduler which GPUs are free. Each has a module `<name>_gpus`, with a `QUERY` and its `parse`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

from hpckit.config.profile import Profile
from hpckit.gpus import Gpus


def read(profile: Profile, ask: Callable[[str], bytes]) -> list[Gpus]:
    listing = import_module(f"hpckit.schedulers.{profile.scheduler}_gpus")
    # report.sh's `queue` keeps the reply for as long as the site wants between two questions.
    max_age = profile.poll_interval.seconds if profile.poll_interval and not profile.nodes else 0
    reply = ask(f"scheduler_query() {{\n{listing.QUERY}\n}}\nqueue {max_age} gpus").decode(errors="replace")
    rows: list[Gpus] = listing.parse(reply.partition("\n")[2])
    return rows
