"""Adds up core-hours and GPU-hours."""

import getpass
import time
from collections.abc import Iterator
from typing import Any

from hpckit import backends, feedback
from hpckit.config.profile import Profile
from hpckit.runs import explaining, index, polling
from hpckit.schedulers.accounting import Charge


def totals(profile: Profile, account: str | None, seconds: int) -> list[dict[str, Any]]:
    """For each account and user, over the last `seconds`, the heaviest first."""
    accounting = backends.connect(profile).accounting
    charges = accounting.charges(account, seconds) if accounting else None
    if charges is None:
        feedback.note(f"hpckit can't read {profile.name}'s accounting, so this counts your hpckit runs' last attempts.")
        charges = [charge for charge in _of_own_runs(profile, seconds) if account in (None, charge.account)]
    groups: dict[tuple[str, str], list[Charge]] = {}
    for charge in charges:
        groups.setdefault((charge.account, charge.user), []).append(charge)
    rows: list[dict[str, Any]] = [
        {
            "account": name,
            "user": user,
            "jobs": len(group),
            "core_hours": sum(charge.core_seconds for charge in group) / 3600,
            "gpu_hours": sum(charge.gpu_seconds for charge in group) / 3600,
        }
        for (name, user), group in groups.items()
    ]
    return sorted(rows, key=lambda row: (-row["gpu_hours"], -row["core_hours"]))


def _of_own_runs(profile: Profile, seconds: int) -> Iterator[Charge]:
    polling.poll(profile, index.runs(cluster=profile, active=True), discover=True)
    now, user = time.time(), profile.ssh.user or getpass.getuser()
    since = now - seconds
    for record in index.runs(cluster=profile, checked_after=since):
        requested, slots = explaining.resources_of(record), record.array_slots()
        for job in record.jobs:
            end = job.ended or (now if job.state.active else 0)
            is_inside = job.key in slots and slots[job.key].allocation  # That is what pays.
            if job.started and not is_inside and end >= since and (resources := requested.get(job.step)):
                held = end - max(job.started, since)
                cores = resources.total_tasks * (resources.cpus_per_task or 1)
                yield Charge(resources.account or "", user, held * cores, held * resources.total_gpus)
