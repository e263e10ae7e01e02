"""The last checks before a submit connects. It imports little, so that the rest of hpckit loads while that takes."""

import os
from collections.abc import Sequence
from dataclasses import replace

from hpckit import backends, schedulers
from hpckit.errors import InputError
from hpckit.plan import notices, param_paths
from hpckit.plan.steps import Plan, Step
from hpckit.records import Record
from hpckit.runs import finding


def prepare(plan: Plan, steps: Sequence[Step]) -> tuple[Plan, dict[str, str]]:
    """The checks that need no connection. Then connect in the background, while the code is read."""
    names = dict.fromkeys(name for step in steps for name in step.environment.secrets)
    if missing := [name for name in names if not os.environ.get(name)]:
        problem = f"{plan.request.source}: environment.secrets: {', '.join(missing)} is not set on this machine"
        raise InputError(problem, f"run `export {missing[0]}=...` first")
    secrets = {name: os.environ[name] for name in names}
    keeps_secrets = "environment.secrets" not in schedulers.dialect(plan.profile.scheduler).unsupported_keys
    if (url := notices.checked_url(plan)) and keeps_secrets:
        secrets[notices.WEBHOOK_SECRET] = url
    for step in steps if plan.profile.template else ():
        backends.render(plan, step)
    plan = with_pinned_inputs(plan)
    backends.connect(plan.profile).warm_up()
    return plan, secrets


def with_pinned_inputs(plan: Plan) -> Plan:
    """`run:vae/best.h5` means the run that has that name now, also when this one is run again."""
    pinned = {}
    for name, source in plan.inputs.items():
        if source.startswith("run:"):
            reference, _, path = source.removeprefix("run:").partition("/")
            try:
                run = on_the_same_cluster(finding.find(reference), plan)
                if run.adopted:
                    problem = f"{run.id} is a job that hpckit only tracks, so it has no run folder"
                    raise InputError(problem, f"give the path on the cluster: {run.dir}/{path}")
                pinned[name] = f"run:{run.id}/{path}"
            except InputError as error:
                raise InputError(f"{plan.request.source}: inputs.{name}: {error.problem}", error.fix) from None
    if pinned.items() <= plan.inputs.items():
        return plan
    return replace(plan, inputs=plan.inputs | pinned, request=param_paths.pinned(plan.request, plan.inputs, pinned))


def on_the_same_cluster(run: Record, plan: Plan) -> Record:
    if not run.profile.same_cluster(plan.profile):
        raise InputError(f"run {run.id} is on {run.profile.name}, not on {plan.profile.name}")
    return run
