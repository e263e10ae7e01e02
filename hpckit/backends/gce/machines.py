"""Which of Compute Engine's machines a step's resources come to."""

import re
from typing import NamedTuple

from hpckit.config.job import Resources
from hpckit.config.profile import Profile
from hpckit.config.units import Memory
from hpckit.errors import InputError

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


class MisfitError(InputError):
    """No machine has what `key` asks for."""

    def __init__(self, key: str, problem: str, fix: str) -> None:
        super().__init__(problem, fix)
        self.key = f"resources.{key}"


def choose(resources: Resources, profile: Profile) -> Machine:
    """The machine that the job names, or else the smallest that has its GPUs, CPUs and memory."""
    gpus, named = resources.total_gpus, resources.machine_type
    if named and not re.fullmatch(r"[a-z][-a-z0-9]*", named):
        raise MisfitError("machine_type", f"{named} is no machine type", "write one such as n2-standard-8")
    if not gpus or (named and not named.startswith(("n1-", "custom-"))):
        return Machine(named or _custom(resources, _MOST_CPUS, "a custom machine"))
    model = gpu_model(resources, profile)
    if model in _BUILT_IN and not named:
        return Machine(_built_in(resources, model))
    if model not in _ATTACHED:
        known = ", ".join(_ATTACHED if named else [*_ATTACHED, *_BUILT_IN])
        problem = f"{named or 'a machine that hpckit picks'} can't have {model or 'GPUs of no stated type'}"
        raise MisfitError("gpu_type", problem, f"use one of {known}; or set a machine_type that has it built in")
    _check_count(resources, model, list(_ATTACHED[model]))
    limit = _ATTACHED[model][gpus]
    return Machine(named or _custom(resources, limit, f"a machine with {gpus} {model}"), f"nvidia-tesla-{model}")


def gpu_model(resources: Resources, profile: Profile) -> str:
    model = profile.gpu_name(resources.gpu_type or "")
    return model.lower().removeprefix("nvidia-").removeprefix("tesla-")


def _check_count(resources: Resources, model: str, counts: list[int]) -> None:
    if resources.total_gpus not in counts:
        problem = f"no machine has {resources.total_gpus} {model}"
        fix = f"ask for one of {', '.join(map(str, dict.fromkeys(counts)))}"
        raise MisfitError("gpus" if resources.gpus else "gpus_per_node", problem, fix)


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
        raise MisfitError("cpus_per_task", f"{what} has at most {cpus} vCPUs, not {resources.node_cpus}", fix)
    if resources.node_memory and resources.node_memory.mib > mib:
        key = "memory" if resources.memory else "memory_per_cpu"
        raise MisfitError(key, f"{what} has at most {Memory(mib)}, not {resources.node_memory}", fix)
