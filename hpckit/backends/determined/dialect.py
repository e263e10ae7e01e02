"""Determined AI: each job is one command in one container. What a command can't do is refused here."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from hpckit.backends.determined.options import DeterminedOptions
from hpckit.backends.determined.paths import uses_project
from hpckit.config.profile import Profile
from hpckit.plan.steps import Problem, Step
from hpckit.schedulers.base import Dialect

_SLOTS_ONLY = "a task asks for a pool and slots, and nothing else"
_MOST_POINTS = 200  # Each is a request of its own, with a copy of the code.
_MOST_MOUNTS = 100


class Determined(Dialect):
    unsupported_keys: ClassVar[Mapping[str, str]] = {
        **{f"resources.{key}": _SLOTS_ONLY for key in ("nodelist", "qos", "constraint", "exclusive")},
        **{f"resources.{key}": "Determined reserves no memory" for key in ("memory", "memory_per_cpu")},
        "environment.modules": "a container has no module system, so its image has to hold the software",
        "environment.secrets": "other users can read a task's config and files",
        "environment.binds": "a task's mounts go under environment.bind_mounts, as in {/data: /lab/set}",
        "environment.container_options": "Determined starts the container itself",
        "notify.when": "Determined sends no mail about a command, but takes a notify.webhook",
        "needs": "one Determined command can't wait for another",
        "max_parallel": "Determined can't throttle a group of commands",
        "max_requeues": "Determined never queues a command again",
    }
    runs_containers = True
    enforces_time = False

    def problems(self, step: Step, profile: Profile) -> Iterator[Problem]:
        yield from super().problems(step, profile)
        resources, name = step.resources, profile.name
        if (resources.nodes or 1) > 1:
            problem = f"the job needs {resources.nodes} nodes, and a Determined command runs on one"
            fix = f"ask for one node's GPUs, under `clusters: {{{name}: {{resources: {{nodes: 1}}}}}}`"
            yield Problem("resources.nodes", problem, fix)
        if step.points_per_job > 1:
            key = "points_at_once" if step.points_at_once > 1 else "points_per_job"
            yield Problem(key, f"{name} runs each point as a command of its own", "delete it")
        if len(step.points) > _MOST_POINTS:
            problem = f"{len(step.points):,} points are more than the {_MOST_POINTS} commands that one run may launch"
            yield Problem("sweep" if step.sweep else "array", problem, "split it into several runs")
        if "," in (resources.partition or ""):
            yield Problem("resources.partition", "a task goes to one pool", "name only one")
        if resources.gpu_type and resources.partition and resources.partition not in profile.partitions:
            problem = f"the pool {resources.partition} decides the model"
            yield Problem("resources.gpu_type", problem, "keep one of the two", warning=True)
        if len(step.environment.bind_mounts) > _MOST_MOUNTS:
            problem = f"has more than {_MOST_MOUNTS} entries"
            yield Problem("environment.bind_mounts", problem, "mount the folder above them")
        mounts = [*DeterminedOptions.of(profile).bind_mounts.values(), *step.environment.bind_mounts.values()]
        if resources.account and not any(uses_project(mount.host_path) for mount in mounts):
            problem = f"{name} has no accounts, and none of its bind_mounts uses $PROJECT"
            yield Problem("resources.account", problem, f"unset it, with null under `clusters: {{{name}: ...}}`")
        if resources.cpus_per_task:
            problem = "Determined reserves no cores, so this only sets the number of threads"
            yield Problem("resources.cpus_per_task", problem, warning=True)
        image = step.environment.container or ""
        if image.endswith(".sif") or image.startswith(("/", "~", "$", ".")):
            problem = f"{image} is a file, and Determined pulls images from a registry"
            yield Problem("environment.container", problem, "name a Docker image, such as pytorch/pytorch:latest")


DIALECT = Determined
