"""Warns of the login's variables that the scheduler's own command would heed for a batch script, and hpckit doesn't.

A scheduler with the part `login_variables` has them as lines in `$login_variables`, which its login.sh sets.
"""

from collections.abc import Sequence

from hpckit import feedback
from hpckit.backends.staging.progress import VARIABLES_MARK
from hpckit.config import layers
from hpckit.config.schema import Tree
from hpckit.plan.steps import Plan, Step
from hpckit.schedulers.base import Scheduler

REQUEST = f"printf '\\n{VARIABLES_MARK}\\t%s\\n' \"$login_variables\""


def matter(steps: Sequence[Step], scheduler: Scheduler) -> bool:
    return "login_variables" in scheduler.entry.parts and any(step.script for step in steps)


def warn(line: str, steps: Sequence[Step], plan: Plan, scheduler: Scheduler) -> None:
    """`line` is the reply to `REQUEST`."""
    variables = dict(item.split("=", 1) for item in line.rstrip("\n").split("\t") if "=" in item)
    command, profile, part = scheduler.entry.submit_command, plan.profile, scheduler.entry.load("login_variables")
    warnings = {
        setting: f"{step.script.source}: {setting} is set on {profile.name}, and {command} would heed it,"
        f" but this job doesn't\n  write `{directive}` in the script; or use `hpckit {command}`"
        for step in reversed(steps)
        if step.script
        for setting, directive in part.unheeded(variables, step, profile, _chosen(step, plan))
    }
    for text in warnings.values():
        feedback.warn(text)


def _chosen(step: Step, plan: Plan) -> Tree:
    """What the command line and the job file say of the step, without its script's directives and the profile."""
    return layers.stack(layers.of_step(plan.request.layers, step.name))
