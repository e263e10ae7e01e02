"""From what the user typed to a checked plan. This is all that `render` needs, so it imports little."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpckit import backends, feedback, importing, schedulers
from hpckit.config import request
from hpckit.config.document import Node
from hpckit.config.request import Request
from hpckit.errors import InputError
from hpckit.plan.planner import make_plan
from hpckit.plan.steps import Plan

JobSource = str | os.PathLike[str] | Mapping[str, object]
Cluster = str | os.PathLike[str] | None
Overrides = Mapping[str, object] | None


def plan(job: JobSource | Node, cluster: Cluster, overrides: Overrides, args: Sequence[str]) -> Plan:
    if isinstance(job, str | os.PathLike) and importing.is_script(Path(job)):
        job = importing.job_document(Path(job), cluster)
    document = job if isinstance(job, tuple) else request.job_document(job)
    return checked(request.read(document, cluster=cluster, overrides=overrides, args=args))


def checked(asked: Request) -> Plan:
    made = make_plan(asked, schedulers.dialect(asked.profile).objections)
    for warning in made.warnings:
        feedback.warn(warning)
    return made


def scripts(made: Plan, step: str | None = None) -> str:
    chosen = [each for each in made.steps if step in (None, each.name)]
    if not chosen:
        raise InputError(f"there is no step called {step}", f"the steps are {', '.join(s.name for s in made.steps)}")
    if len(chosen) == 1:
        return backends.render(made, chosen[0])
    return "\n".join(f"# ---- step {each.name} ----\n{backends.render(made, each)}" for each in chosen)


def render(
    job: JobSource,
    *,
    cluster: Cluster = None,
    set: Overrides = None,
    args: Sequence[str] = (),
    step: str | None = None,
) -> str:
    """The script that `submit` would run, without connecting. For a pipeline: `step`'s, or each in turn."""
    return scripts(plan(job, cluster, set, args), step)
