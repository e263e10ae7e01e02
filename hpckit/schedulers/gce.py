"""Compute Engine: what one VM can't do, and which machine a step's resources come to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

from hpckit.config.job import Resources
from hpckit.config.profile import Profile
from hpckit.config.units import Duration, Memory
from hpckit.errors import InputError
from hpckit.plan.steps import ONLY_STEP, Objection, Step
from hpckit.schedulers.base import Dialect

_ALLOWANCE = 3600  # Seconds for booting, fetching inputs and uploading outputs.
_LONGEST_RUN = 120 * 86400
_GIB = 1024

# An N1 custom machine: its most vCPUs, and MiB for each of them.
_MOST_CPUS, _LEAST_MIB, _USUAL_MIB, _MOST_MIB = 96, 922, 3840, 6656
# GPUs that attach to an N1 machine: the most vCPUs that go with each possible count.
_ATTACHED = {
    "t4": {1: 48, 2: 48, 4: 96},
    "p4": {1: 24, 2: 48, 4: 96},
    "p100": {1: 16, 2: 32, 4: 96},
    "v100": {1: 12, 2: 24, 4: 48, 8: 96},
}
# GPUs that come built in: each machine's name, GPUs, vCPUs and GiB, the smallest first.
_BUILT_IN = {
    "l4": [
        (f"g2-standard-{cpus}", gpus, cpus, 4 * cpus)
        for gpus, cpus in ((1, 4), (1, 8), (1, 12), (1, 16), (1, 32), (2, 24), (4, 48), (8, 96))
    ],
    "a100": [(f"a2-highgpu-{gpus}g", gpus, 12 * gpus, 85 * gpus) for gpus in (1, 2, 4, 8)],
    "a100-80gb": [(f"a2-ultragpu-{gpus}g", gpus, 12 * gpus, 170 * gpus) for gpus in (1, 2, 4, 8)],
    "h100": [(f"a3-highgpu-{gpus}g", gpus, 26 * gpus, 234 * gpus) for gpus in (1, 2, 4, 8)],
}


class Machine(NamedTuple):
    type: str
    accelerator: str = ""  # Of the GPUs that have to be attached.


class _MisfitError(InputError):
    """No machine has what `key` asks for."""

    def __init__(self, key: str, problem: str, fix: str) -> None:
        super().__init__(problem, fix)
        self.key = f"resources.{key}"


class Gce(Dialect):
    name = "gce"
    honours = ("resources.machine_type", "resources.spot", "keep_alive")
    refuses: ClassVar[Mapping[str, str]] = {
        **{
            f"resources.{key}": "a VM is made for the job, with no scheduler in between"
            for key in ("nodelist", "partition", "account", "qos", "constraint")
        },
        **dict.fromkeys(("sweep", "array"), "a run is one job on one VM"),
        "environment.modules": "a VM has no modules; its image and environment.install take their place",
        "environment.secrets": "others in the project could read them, in the VM's metadata or the bucket",
        "max_requeues": "nothing is left to queue the job again once its VM is gone; `hpckit resume` does that",
        "notify.when": "Compute Engine sends no mail",
        "ports": "hpckit opens no way into a VM",
    }
    enforces_time = False

    def objections(self, step: Step, profile: Profile) -> Iterator[Objection]:
        yield from super().objections(step, profile)
        resources = step.resources
        if step.name != ONLY_STEP:
            yield Objection("command", f"{profile.name} can't honour `steps`: a run is one job on one VM", "join them")
        if (resources.nodes or 1) > 1:
            fix = f"add `clusters: {{{profile.name}: {{resources: {{nodes: 1}}}}}}`"
            yield Objection("resources.nodes", f"{profile.name} runs a job on one VM", fix)
        if not resources.time:
            yield Objection("resources.time", "is missing, and a VM is never made without a limit", "set it: 12h, say")
        elif lifetime(step).seconds > _LONGEST_RUN:
            yield Objection("resources.time", "with keep_alive, comes to more than a VM's 120 days", "shorten it")
        try:
            machine(resources, profile)
        except _MisfitError as misfit:
            yield Objection(misfit.key, misfit.problem, misfit.fix)


def lifetime(step: Step) -> Duration:
    """After this long, Compute Engine deletes the VM whatever it is doing."""
    return Duration(sum(span.seconds for span in (step.resources.time, step.keep_alive) if span) + _ALLOWANCE)


def machine(resources: Resources, profile: Profile) -> Machine:
    """The machine that the job names, or else the smallest that has its GPUs, CPUs and memory."""
    gpus, named = resources.total_gpus, resources.machine_type
    if named and not re.fullmatch(r"[a-z][-a-z0-9]*", named):
        raise _MisfitError("machine_type", f"{named} is no machine type", "write one such as n2-standard-8")
    if not gpus or (named and not named.startswith(("n1-", "custom-"))):
        return Machine(named or _custom(resources, _MOST_CPUS, "a custom machine"))
    model = gpu_model(resources, profile)
    if model in _BUILT_IN and not named:
        return Machine(_built_in(resources, model))
    if model not in _ATTACHED:
        known = ", ".join(_ATTACHED if named else [*_ATTACHED, *_BUILT_IN])
        problem = f"{named or 'a machine that hpckit picks'} can't have {model or 'GPUs of no stated type'}"
        raise _MisfitError("gpu_type", problem, f"use one of {known}; or set a machine_type that has it built in")
    _check_count(resources, model, list(_ATTACHED[model]))
    limit = _ATTACHED[model][gpus]
    return Machine(named or _custom(resources, limit, f"a machine with {gpus} {model}"), f"nvidia-tesla-{model}")


def gpu_model(resources: Resources, profile: Profile) -> str:
    asked = resources.gpu_type or ""
    return profile.gpu_types.get(asked, asked).lower().removeprefix("nvidia-").removeprefix("tesla-")


def _check_count(resources: Resources, model: str, counts: list[int]) -> None:
    if resources.total_gpus not in counts:
        problem = f"no machine has {resources.total_gpus} {model}"
        fix = f"ask for one of {', '.join(map(str, dict.fromkeys(counts)))}"
        raise _MisfitError("gpus" if resources.gpus else "gpus_per_node", problem, fix)


def _custom(resources: Resources, most_cpus: int, what: str) -> str:
    _check_size(resources, most_cpus, most_cpus * _MOST_MIB, what)
    asked = resources.node_memory
    cpus = max(resources.node_cpus, -(-asked.mib // _MOST_MIB) if asked else 1)
    cpus += cpus % 2 if cpus > 1 else 0
    mib = max(asked.mib, cpus * _LEAST_MIB) if asked else cpus * _USUAL_MIB
    return f"custom-{cpus}-{-(-mib // 256) * 256}"


def _built_in(resources: Resources, model: str) -> str:
    _check_count(resources, model, [gpus for _, gpus, _, _ in _BUILT_IN[model]])
    sizes = [(name, cpus, gib * _GIB) for name, gpus, cpus, gib in _BUILT_IN[model] if gpus == resources.total_gpus]
    _check_size(resources, *sizes[-1][1:], f"a machine with {resources.total_gpus} {model}")
    needed = resources.node_memory or Memory(0)
    return next(name for name, cpus, mib in sizes if cpus >= resources.node_cpus and mib >= needed.mib)


def _check_size(resources: Resources, cpus: int, mib: int, what: str) -> None:
    fix = "ask for less, or set a machine_type that has it"
    if resources.node_cpus > cpus:
        raise _MisfitError("cpus_per_task", f"{what} has at most {cpus} vCPUs, not {resources.node_cpus}", fix)
    if resources.node_memory and resources.node_memory.mib > mib:
        key = "memory" if resources.memory else "memory_per_cpu"
        raise _MisfitError(key, f"{what} has at most {Memory(mib)}, not {resources.node_memory}", fix)


DIALECT = Gce()
