"""From what the user typed to a checked plan. This is all that `render` needs, so it imports little."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpckit import addresses, backends, feedback, importing, schedulers
from hpckit.config import clusters, request
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.config.schema.yaml_reader import Node
from hpckit.errors import InputError
from hpckit.plan import cost, urls
from hpckit.plan.planner import make_plan
from hpckit.plan.steps import Plan

JobSource = str | os.PathLike[str] | Mapping[str, object]
ClusterName = str | os.PathLike[str] | None
Overrides = Mapping[str, object] | None


def plan(job: JobSource | Node, cluster: ClusterName, overrides: Overrides, args: Sequence[str]) -> Plan:
    return checked(read(job, cluster, overrides, args))


def read(
    job: JobSource | Node,
    cluster: ClusterName | Profile,
    overrides: Overrides,
    args: Sequence[str] = (),
    *,
    queues: bool = False,
) -> Request:
    """A job file, its keys, a batch script or a task, on the cluster that it is meant for, with its scripts read.

    With `queues`, a job that names no cluster goes to this machine's scheduler, if it has one.
    """
    if isinstance(job, str | os.PathLike):
        addresses.refuse_url(job, where="the job file")
        is_script = importing.is_script(Path(job))
        job = importing.job_document(Path(job)) if is_script else importing.from_task(request.job_document(job))
    document = job if isinstance(job, tuple) else request.job_document(job)
    asked = request.read(document, cluster=cluster, overrides=overrides, args=args)
    if not asked.has_cluster and (here := clusters.scheduler_here() if queues else _scheduler_here(asked)):
        asked = request.read(document, cluster=clusters.generic(here), overrides=overrides, args=args)
    return with_scripts(asked)


def with_scripts(asked: Request, *, again: bool = False) -> Request:
    """With the text of its scripts. With `again`, those that a run has kept are read anew."""
    if not any(again or not found.value.text for found in importing.named_scripts(asked)):
        return asked
    from hpckit.importing import scripts

    return scripts.frozen(asked, again=again)


def _scheduler_here(asked: Request) -> str | None:
    """The one that the job's scripts are written for, if this is its login node. Any other job there is warned."""
    if importing.named_scripts(asked):
        from hpckit.importing import scripts

        if found := next(filter(clusters.scheduler_here, scripts.schedulers(asked)), None):
            return found
    if here := clusters.scheduler_here():
        feedback.warn(
            f"{asked.source}: no cluster is chosen, so it runs right on this machine, which looks like a login node"
            f"\n  --cluster {here} queues it, and --cluster local says that you mean this"
        )
    return None


def checked(job_request: Request) -> Plan:
    job_request = with_scripts(job_request)
    dialect = schedulers.dialect(job_request.profile.scheduler)
    dialect.check_profile(job_request.profile)
    job_plan = make_plan(job_request, dialect.problems, dialect)
    if "backend" not in dialect.entry.parts:  # A service says for itself what it reaches.
        urls.refuse_bucket_inputs(job_request, job_plan.inputs)
    cost.check(job_plan, job_request.profile.max_gpu_hours)
    for warning in job_plan.warnings:
        feedback.warn(warning)
    return job_plan


def scripts(job_plan: Plan, step: str | None = None) -> str:
    chosen = [each for each in job_plan.steps if step in (None, each.name)]
    if not chosen:
        names = ", ".join(each.name for each in job_plan.steps)
        raise InputError(f"there is no step called {step}", f"the steps are {names}")
    if len(chosen) == 1:
        return backends.render(job_plan, chosen[0])
    return "\n".join(f"# ---- step {each.name} ----\n{backends.render(job_plan, each)}" for each in chosen)


def render(
    job: JobSource,
    *,
    cluster: ClusterName = None,
    set: Overrides = None,
    args: Sequence[str] = (),
    step: str | None = None,
) -> str:
    """The script that `submit` would run, without connecting. For a pipeline: `step`'s, or each in turn."""
    return scripts(plan(job, cluster, set, args), step)
