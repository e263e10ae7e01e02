"""From the arguments of `submit` to all that a new run needs."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hpckit.config import values
from hpckit.config.annotations import NO_ANNOTATIONS, Annotations
from hpckit.plan.steps import Plan
from hpckit.records import Record
from hpckit.runs import allocations, finding, planning, preparing
from hpckit.runs.planning import ClusterName, JobSource, Overrides
from hpckit.runs.run import Run, find_allocation


class RunOrder(NamedTuple):
    plan: Plan
    after: Sequence[Record]
    allocation: Record | None
    labels: dict[str, str]


def order(
    job: JobSource,
    cluster: ClusterName,
    overrides: Overrides,
    args: Sequence[str],
    after: Run | str | Sequence[Run | str],
    inside: Run | str | None,
    annotations: Annotations = NO_ANNOTATIONS,
) -> RunOrder:
    held = find_allocation(inside, cluster)
    asked = planning.read(job, held.profile if held and not cluster else cluster, overrides, args)
    plan = planning.checked(allocations.entered(asked.annotated(annotations), held))
    earlier = after if isinstance(after, Iterable) and not isinstance(after, str) else [after]
    references = (run.id if isinstance(run, Run) else values.text(run, "after") for run in earlier)
    labels = {finding.SUBMITTED_IN: str(finding.working_directory() or "")}
    if isinstance(job, str | os.PathLike):
        labels[finding.JOB_FILE] = str(Path(job).absolute())
    return RunOrder(plan, [finding.awaited(reference, plan.profile) for reference in references], held, labels)


def submit(ordered: RunOrder, *, yes: bool, is_followed: bool = False, lends_terminal: bool = False) -> Run:
    plan, after, held, labels = ordered
    plan, _ = preparing.prepare(plan, plan.steps)
    from hpckit.runs import submitting

    return Run(
        submitting.start(
            plan,
            after=after,
            labels=labels,
            yes=yes,
            allocation=held,
            lends_terminal=lends_terminal,
            is_followed=is_followed,
        )
    )
