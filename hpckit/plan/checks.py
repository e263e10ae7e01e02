"""What is wrong with a step on any cluster: keys that clash, or that would have no effect."""

import re
from collections.abc import Iterator, Sequence

from hpckit.config import params, schema
from hpckit.config.layers import RIVALS
from hpckit.config.profile import Profile
from hpckit.config.schema import Tree
from hpckit.plan import arguments, environments
from hpckit.plan.steps import Problem, Step


def problems(step: Step, tree: Tree, profile: Profile) -> Iterator[Problem]:
    if not (step.command or step.script):
        yield Problem("command", "is missing", "add one, such as `command: python train.py`")
    for first, second in RIVALS:
        # sbatch takes --ntasks with --ntasks-per-node.
        if first != "resources.tasks" and schema.find(tree, first) and schema.find(tree, second):
            yield Problem(second, f"can't stand together with {first}", "keep one of the two")
    yield from environments.problems(step, tree)
    if step.launcher_args and step.launcher == "none":
        yield Problem("launcher_args", "there is no launcher to take them", "set launcher", warning=True)
    if step.rank_wrapper and step.launcher == "none":
        yield Problem("rank_wrapper", "there is no launcher to start ranks", "set launcher", warning=True)
    if step.resources.gpu_type and not step.node_gpus:
        yield Problem("resources.gpu_type", "the job asks for no GPU", "set resources.gpus", warning=True)
    elif step.resources.gpu_type and not step.resources.total_gpus and schema.find(tree, "resources.gpu_type"):
        problem = "counts only for rules and the choice of partition, since a directive asks for the GPUs"
        yield Problem("resources.gpu_type", problem, "name the model there, or set resources.gpus", warning=True)
    of_site = schema.find(tree, "resources.cpus_per_gpu") == schema.find(profile.defaults, "resources.cpus_per_gpu")
    if step.resources.cpus_per_gpu and not step.node_gpus and not of_site:
        yield Problem("resources.cpus_per_gpu", "the job asks for no GPU", "set cpus_per_task", warning=True)
    for output in step.outputs:
        if output.startswith(("~", "$")) or ".." in output.split("/"):
            yield Problem("outputs", f"{output} is outside the job's folder", "use `hpckit sync` for other places")
    if tree.get("retry_pause") and not step.retries:
        yield Problem("retry_pause", "has no effect without retries", warning=True)
    if step.notify.email and not step.notify.when:
        yield Problem("notify", "doesn't say when to send mail", "add `when: [end, fail]`")
    for name in set(step.environment.secrets) & {*map(params.spelling, step.params), *step.environment.variables}:
        yield Problem("environment.secrets", f"{name} is also given in the clear", "keep it as a secret only")
    yield from arguments.problems(step)
    yield from _of_pasted_text(step)
    yield from _of_many_jobs(step, tree)
    yield from _of_stop_notice(step)


def _of_pasted_text(step: Step) -> Iterator[Problem]:
    """Web pages put no-break spaces between a command's words. In quotes or in a comment, one may be meant."""
    texts = {f"environment.{key}": getattr(step.environment, key) for key in ("prepare", "setup", "after")}
    for key, lines in {"command": [step.command] if isinstance(step.command, str) else [], **texts}.items():
        if "\xa0" in re.sub(r"""'[^']*'|"[^"]*"|(?<!\S)#.*""", "", "\n".join(lines)):
            yield Problem(
                key, "holds a no-break space, which a shell takes for a letter", "type it again", warning=True
            )


def _of_many_jobs(step: Step, tree: Tree) -> Iterator[Problem]:
    for key in ("points_per_job", "points_at_once"):
        if (given := tree.get(key)) and given.value != 1 and not step.sweep:
            yield Problem(key, "has no effect without a sweep", "add one, or delete this", warning=True)
    if step.sweep and (given := tree.get("points_per_job")) and 0 < given.value < step.points_at_once:
        problem = f"a job has only the {step.points_per_job} of points_per_job"
        yield Problem("points_at_once", problem, "raise that, or delete it", warning=True)
    if step.max_parallel and not step.is_array and not tree.get("steps"):
        yield Problem("max_parallel", "has no effect without a sweep or an array", warning=True)


def _of_stop_notice(step: Step) -> Iterator[Problem]:
    time = step.resources.time
    for key in ("max_requeues", "stop_signal", "stop_notice"):
        if getattr(step, key) and not time:
            yield Problem(key, "needs a time limit to count from", "set resources.time")
    if time and step.stop_notice and step.stop_notice >= time:
        yield Problem("stop_notice", f"{step.stop_notice} leaves nothing of the {time} limit", "shorten it")


def unused_arguments(steps: Sequence[Step], args: Sequence[str]) -> Sequence[str]:
    """The trailing arguments that no step would ever read."""
    used = 0
    for step in steps:
        if step.script or step.passes_params or isinstance(step.command, tuple):
            return ()
        text = "\n".join([*step.environment.prepare, *step.environment.setup, step.command, *step.environment.after])
        if re.search(r"\$\{?[@*]|\$\{!|\b(shift|getopts)\b|\bfor +\w+ *[;\n]", text):
            return ()
        used = max(used, 0, *(int(a or b) for a, b in re.findall(r"\$(?:(\d)|\{(\d{1,6}))", text)))
    return args[used:]
