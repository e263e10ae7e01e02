"""What a submit would warn of and leave out, with nothing shipped."""

from collections.abc import Sequence
from typing import NamedTuple

from hpckit import backends
from hpckit.backends.files import sharing
from hpckit.plan.steps import Plan
from hpckit.records import Record
from hpckit.runs import allocations, submitting, unused_params
from hpckit.runs.frozen_copy import differences, paths
from hpckit.transfer.code import project


class LeftOut(NamedTuple):
    path: str  # A folder's ends in a slash. `src/**` stands for several paths in a folder that is shipped.
    why: str
    examples: list[str]  # For those, the first few.


def rehearse(plan: Plan, after: Sequence[Record], allocation: Record | None = None) -> list[LeftOut]:
    """Gives the warnings, and what the frozen copy would lack: an entry for each top-level name and reason."""
    code = submitting.snapshot(plan)
    unused_params.warn_of_sweeps(plan)
    awaited = submitting.still_active(after, plan)
    allocations.check_awaited(awaited, allocation)
    differences.announce(plan, code, after, awaited)
    if not code:
        return []
    sharing.warn_of_output_folders(plan.steps, code.files)
    groups: dict[tuple[str, str], list[str]] = {}
    for path, why in paths.reasons(plan, code).items():
        groups.setdefault((path.partition("/")[0], why), []).append(path)
    found = [
        LeftOut(names[0], why, []) if len(names) == 1 else LeftOut(f"{top}/**", why, names[:3])
        for (top, why), names in groups.items()
    ]
    return sorted(found, key=lambda each: (each.why == project.CLUTTER, "/" not in each.path, each.path))


def answer(plan: Plan, after: Sequence[Record]) -> str:
    """What the cluster would say. Among several machines, the runs that this one needs bear on the choice."""
    if plan.profile.nodes:
        return f"It would run on {submitting.likely_node(plan, after)}."
    return backends.connect(plan.profile).test(plan)
