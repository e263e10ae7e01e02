"""Fits a job into an allocation that is held for it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from hpckit.config.job import Resources
from hpckit.config.profile import Profile
from hpckit.plan import sizing
from hpckit.plan.steps import Problem, Step

_OF_THE_QUEUE = ("partition", "account", "qos", "constraint")
INHERITED = (*_OF_THE_QUEUE, "gpus_per_node", "gpu_type")


class Share(NamedTuple):
    """What one job takes of an allocation's first node, or what that has. 0 memory: it isn't counted."""

    gpus: int
    cpus: int
    memory_mib: int


def capacity(held: Resources) -> Share:
    return Share(held.node_gpus, held.node_cpus, held.node_memory.mib if held.node_memory else 0)


def share(step: Step, held: Resources, profile: Profile) -> Share:
    """A GPU job that names no cores uses whichever there are, so it doesn't wait for any."""
    asked, whole = step.demand.resources, capacity(held)
    if takes_all(step, profile):
        return whole
    counts_cpus = asked.cpus_per_task or not asked.node_gpus
    memory = asked.node_memory.mib if asked.node_memory and whole.memory_mib else 0
    return Share(asked.node_gpus, min(asked.node_cpus, whole.cpus) if counts_cpus else 0, memory)


def takes_all(step: Step, profile: Profile) -> bool:
    """The scheduler's own steps know nothing of how the runs in an allocation have divided it."""
    return bool(step.step_command(profile)) or (step.demand.resources.nodes or 1) > 1


def inherited(own: Step, said: set[str], held: Resources) -> dict[str, object]:
    """The allocation's `resources` for what a step leaves open. `said` are the keys that the job itself gives."""
    keys: dict[str, object] = {name: getattr(held, name) for name in _OF_THE_QUEUE if name not in said}
    # Of the whole sweep, so that a resume gives its last points what the first ones got.
    size = own.sweep.size if own.sweep else 1
    at_once = min(own.points_at_once, size, own.points_per_job if own.points_per_job > 1 else size)
    if _leaves_gpus_open(own, said) and held.node_gpus >= at_once:
        keys["gpus_per_node"] = max(1, held.node_gpus // own.points_at_once)
    if "gpu_type" not in said and (own.node_gpus or "gpus_per_node" in keys):
        keys["gpu_type"] = held.gpu_type
    return {name: value for name, value in keys.items() if value}


def _leaves_gpus_open(step: Step, said: set[str]) -> bool:
    return not (step.node_gpus or {"gpus", "gpus_per_node"} & said)


def fitted(step: Step, said: set[str], run: str, held: Resources, profile: Profile) -> tuple[Step, list[Problem]]:
    """What only the profile asks for shrinks to fit. What the job itself does is refused if it is too much."""
    asked = step.resources
    if asked.time and held.time and (step.point_time or asked.time) > held.time and "time" not in said:
        asked, step = replace(asked, time=None), replace(step, point_time=None)
    if asked.node_cpus > held.node_cpus and not {"cpus_per_task", "cpus_per_gpu"} & said:
        asked = replace(
            asked, cpus_per_task=max(1, held.node_cpus // asked.node_tasks) if asked.cpus_per_task else None
        )
    if held.node_memory and (asked.node_memory or held.node_memory) > held.node_memory:
        asked = asked if {"memory", "memory_per_cpu"} & said else replace(asked, memory=None, memory_per_cpu=None)
    changes = {name: value for name, value in vars(asked).items() if value != getattr(step.resources, name)}
    demand = step.demand._replace(resources=replace(step.demand.resources, **changes))
    fitting = replace(step, resources=asked, demand=demand, max_requeues=0)
    has_part = fitting.node_gpus < held.node_gpus and not takes_all(fitting, profile)
    fitting = replace(fitting, shares_job=step.shares_job or has_part)
    if step.max_requeues and not step.stop_notice and asked.time:  # Its program still counts on the warning.
        fitting = replace(fitting, stop_notice=replace(asked.time, seconds=step.notice_seconds))
    return fitting, [
        *_excesses(fitting, said, run, held, profile),
        *_without_effect(step, said, run, held),
    ]


def _excesses(step: Step, said: set[str], run: str, held: Resources, profile: Profile) -> Iterator[Problem]:
    asked, has = step.demand.resources, f"allocation {run} has"

    def excess(key: str, wanted: str, most: object, flag: str) -> Problem:
        each = f" for {step.points_at_once} points at once" if step.points_at_once > 1 else ""
        fix = f"ask for less, as with {flag}; or leave out --in, to queue it"
        return Problem(f"resources.{key}", f"it asks for {wanted}{each}, and {has} {most}", fix)

    on_each = " on a node" if (held.nodes or 1) > 1 else ""
    if (asked.nodes or 1) > (held.nodes or 1):
        yield excess("nodes", f"{asked.nodes} nodes", held.nodes or 1, "--nodes")
    fewer = f"--set points_at_once={held.node_gpus}"
    if asked.node_gpus > held.node_gpus:
        key = "gpus_per_node" if step.resources.gpus_per_node else "gpus"
        flag = fewer if step.point and step.point.node_gpus == 1 and held.node_gpus else "--gpus"
        yield excess(key, f"{asked.node_gpus} GPU{'s' * (asked.node_gpus > 1)}{on_each}", held.node_gpus, flag)
    elif held.node_gpus and step.point_count and _leaves_gpus_open(step, said):
        problem = f"allocation {run} has too few GPUs for each point to get its own, so the points get none"
        yield Problem("points_at_once", problem, f"{fewer} gives each one; --gpus 0 says that they need none", True)
    names_cores = asked.cpus_per_task or {"tasks", "tasks_per_node"} & said
    if asked.node_cpus > held.node_cpus and (names_cores or not asked.node_gpus or takes_all(step, profile)):
        key = "cpus_per_task" if step.resources.cpus_per_task else "tasks"
        yield excess(key, f"{asked.node_cpus} cores{on_each}", held.node_cpus, "--cpus")
    if asked.node_memory and held.node_memory and asked.node_memory > held.node_memory:
        yield excess("memory", f"{asked.node_memory} of memory{on_each}", held.node_memory, "--memory")
    elif asked.node_memory and not held.node_memory:
        problem = f"allocation {run} asked for no amount, so it may have less"
        yield Problem("resources.memory", problem, "give `hpckit alloc` a --memory", warning=True)
    time = step.point_time or asked.time
    if time and held.time and time > held.time:
        problem = f"it asks for {time}, and {has} {held.time}"
        yield Problem("resources.time", problem, "ask for less, as with --time; or leave out --in, to queue it")
    if asked.node_gpus and asked.gpu_type and held.node_gpus:
        partition = profile.partitions.get(held.partition or "")
        models = [held.gpu_type] if held.gpu_type else list(partition.gpu_type) if partition else []
        if models and not sizing.is_among(asked.gpu_type, models, profile):
            problem = f"it asks for {asked.gpu_type}, and {has} {' or '.join(models)}"
            yield Problem("resources.gpu_type", problem, "leave out --in, to queue it")
        elif len(models) != 1:
            yield Problem("resources.gpu_type", f"{has} whichever model it was given", warning=True)


def _without_effect(step: Step, said: set[str], run: str, held: Resources) -> Iterator[Problem]:
    problem = f"has no effect inside allocation {run}"
    for name in (*_OF_THE_QUEUE, "nodelist", "exclusive"):
        if name in said and getattr(step.resources, name) != getattr(held, name):
            yield Problem(f"resources.{name}", problem, warning=True)
    if step.max_requeues:
        yield Problem("max_requeues", problem, warning=True)
    if step.notify.when:
        yield Problem("notify", f"mail {problem}" if step.notify.webhook else problem, warning=True)


def of_shared_id(step: Step, run: str) -> Iterator[Problem]:
    """A batch script's output file has the job's id in its name, unless it says otherwise."""
    directives = (entry for entries in step.directives.values() for entry in entries)
    uses_id = re.search(r"(?<!\+)%[jJ]|(?<!ARRAY)_JOB_?ID\b", "\n".join([step.text, *directives]))
    problem = f"the job's id is that of allocation {run}, so {{}} overwrite each other's files that are named by it"
    if step.array and uses_id:
        yield Problem("array", problem.format("its indices"), "add the index to their names, or leave out --in", True)
    elif step.chdir and (uses_id or step.script):
        yield Problem("chdir", problem.format("the runs in it"), "name them by $HPCKIT_RUN_ID, or leave out --in", True)
