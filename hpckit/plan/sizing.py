"""Works out the resources that a job leaves open, and holds them against the site's partitions."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hpckit.config.job import Resources
from hpckit.config.profile import Partition, Profile
from hpckit.plan.steps import FOREVER, Demand, Problem, Step

# Programs by which a command reaches other nodes itself.
_STARTS_RANKS = re.compile(r"(?i)(?<![\w.-])(srun|mpirun|mpiexec|horovodrun|jsrun|blaunch|pdsh)\b|NODELIST|_HOSTS\b")

_ReadDemand = Callable[[Step, Profile, Partition], Demand]


class _Fit(NamedTuple):
    resources: Resources
    problems: list[Problem]
    partition: Partition


def size(
    step: Step, profile: Profile, directed: set[str], read: _ReadDemand
) -> tuple[Resources, Demand, list[Problem]]:
    """The step's resources in a partition that they fit, or what stands in the way.

    The `directed` ones come from directives. Those are the scheduler's to judge, so they cause warnings at most.
    """
    asked = step.resources
    if asked.total_gpus and not asked.gpu_type and "gpu_type" not in directed:
        step = replace(step, resources=replace(asked, gpu_type=profile.default_gpu_type))
    resources, problems, partition = _fit(step, profile, read)
    if directed or problems:
        keyed = Resources(**{name: value for name, value in vars(step.resources).items() if name not in directed})
        alone, own, _ = _fit(replace(step, resources=keyed), profile, lambda keys, *_: Demand(keys.resources))
        problems = [each if own else each._replace(warning=True) for each in problems]
        if directed and step.launcher not in ("mpi", "horovod", "torchrun") and not (asked.nodes or alone.nodes):
            resources = replace(resources, nodes=None)
    if (resources.nodes or 1) > 1 and not asked.nodes and asked.gpus and _is_one_program(step):
        problem = f"{asked.gpus} GPUs take {resources.nodes} nodes, and the command runs only on the first"
        problems.append(Problem("resources.gpus", problem, "set a launcher, or ask for fewer", warning=True))
    demand = _demand(replace(step, resources=resources), profile, partition, read)
    if waste := _waste(resources, demand, profile):
        problems.append(_with_packing(waste, step, demand, profile.partitions[resources.partition or ""]))
    return resources, demand, problems


def _demand(step: Step, profile: Profile, partition: Partition, read: _ReadDemand) -> Demand:
    demand = read(step, profile, partition)
    if step.resources.total_gpus or demand.resources.gpu_type or not demand.resources.total_gpus:
        return demand
    return read(replace(step, resources=replace(step.resources, gpu_type=profile.default_gpu_type)), profile, partition)


def node_count(resources: Resources, partition: Partition | None) -> int:
    """The nodes that the job asks for, or else the fewest that hold its cores."""
    return resources.nodes or (-(-resources.node_cpus // partition.cpus) if partition and partition.cpus else 1)


def _waste(keys: Resources, demand: Demand, profile: Profile) -> Problem | None:
    """What the job would pay for and leave idle. `exclusive` says that it wants the whole node."""
    resources, partition = demand.resources, profile.partitions.get(keys.partition or "")
    may_use_more = any(other.total_gpus > resources.total_gpus for other in demand.open_ends.values())
    if not (partition and partition.whole_nodes) or resources.exclusive or may_use_more:
        return None
    nodes, memory = node_count(resources, partition), keys.node_memory
    if partition.gpus_per_node:
        key = "gpus_per_node" if resources.gpus_per_node else "gpus"
        used, paid, unit = resources.total_gpus, partition.gpus_per_node * nodes, "GPUs"
        idle = used < paid
    else:
        key = "cpus_per_task"
        used, paid, unit = (
            resources.total_tasks * (resources.cpus_per_task or 1),
            (partition.cpus or 0) * nodes,
            "cores",
        )
        idle = used * 2 <= paid and not (memory and partition.memory and memory.mib * 2 > partition.memory.mib)
    problem = f"partition {keys.partition} bills whole nodes, so the job pays for {paid} {unit} and uses {used}"
    fix = "use them, or name a partition that shares its nodes; `exclusive: true` says that you mean it"
    return Problem(f"resources.{key}", problem, fix, warning=True) if idle else None


def _with_packing(waste: Problem, step: Step, demand: Demand, partition: Partition) -> Problem:
    """A sweep can fill the node with its points."""
    one = demand.resources
    shares = [(partition.gpus_per_node, one.node_gpus), (partition.cpus, one.node_cpus)]
    shares += [(partition.memory.mib, one.node_memory.mib)] if partition.memory and one.node_memory else []
    fitting = min([step.point_count, *(whole // part for whole, part in shares if whole and part)])
    if not step.sweep or step.points_at_once > 1 or fitting < 2 or (one.nodes or 1) > 1:
        return waste
    return waste._replace(fix=f"`points_at_once: {fitting}` runs {fitting} points side by side on each node")


def _fit(step: Step, profile: Profile, read: _ReadDemand) -> _Fit:
    asked = step.resources

    def wastes(tried: _Fit) -> bool:
        demand = _demand(replace(step, resources=tried.resources), profile, tried.partition, read)
        return bool(_waste(tried.resources, demand, profile))

    if asked.partition or not any(partition.auto for partition in profile.partitions.values()):
        named = [name for name in (asked.partition or "").split(",") if name in profile.partitions]
        unlisted = Partition(gpus_per_node=None if asked.partition else profile.gpus_per_node)
        tries = [_try(step, profile, name, profile.partitions.get(name, unlisted), read) for name in named or [""]]
    else:
        tries = []
        for name, partition in _candidates(read(step, profile, Partition()).resources, profile):
            tried = _try(step, profile, name, partition, read)
            tries.append(tried._replace(resources=replace(tried.resources, partition=name)))
        fitting = [tried for tried in tries if not tried.problems]
        # A smaller bill is no reason for a CPU job to take a GPU node.
        has_gpus = [bool(tried.partition.gpus_per_node) for tried in fitting]
        alike = [tried for tried, has in zip(fitting, has_gpus, strict=True) if has == has_gpus[0]]
        tries = sorted(alike, key=wastes) or tries
    return min(tries, key=lambda tried: bool(tried.problems))


def _candidates(asked: Resources, profile: Profile) -> list[tuple[str, Partition]]:
    """In the profile's order, but with GPU partitions first for a GPU job and last for any other."""
    partitions = [(name, partition) for name, partition in profile.partitions.items() if partition.auto]
    if any(partition.gpus_per_node for _, partition in partitions):
        partitions = [(name, replace(p, gpus_per_node=p.gpus_per_node or 0)) for name, p in partitions]
    return sorted(partitions, key=lambda pair: bool(pair[1].gpus_per_node) != bool(asked.total_gpus))


def _try(step: Step, profile: Profile, name: str, partition: Partition, read: _ReadDemand) -> _Fit:
    resources = _complete(step, partition)
    whole = _demand(replace(step, resources=resources), profile, partition, read).resources
    if resources.cpus_per_gpu and whole.total_gpus and not resources.cpus_per_task:
        cores = resources.cpus_per_gpu * whole.node_gpus
        resources = replace(resources, cpus_per_task=max(1, cores // whole.node_tasks))
        whole = _demand(replace(step, resources=resources), profile, partition, read).resources
    where = f"partition {name}" if name else profile.name
    return _Fit(resources, [*contradictions(resources), *_excesses(whole, where, partition, profile)], partition)


def _is_one_program(step: Step) -> bool:
    """Whether nothing shows that the job would use a second node."""
    asked = step.resources
    several = asked.total_tasks > 1 or re.search(r"[,\[]", asked.nodelist or "")
    text = "\n".join([*step.environment.setup, step.text])
    return step.launcher == "none" and not several and not _STARTS_RANKS.search(text)


def _complete(step: Step, partition: Partition) -> Resources:
    asked, launcher, nodes = step.resources, step.launcher, step.resources.nodes
    if not nodes and asked.tasks and asked.tasks_per_node:
        nodes = -(-asked.tasks // asked.tasks_per_node)
    if not nodes and asked.gpus and asked.gpus_per_node:
        nodes = -(-asked.gpus // asked.gpus_per_node)
    if not nodes and asked.gpus and partition.gpus_per_node:
        nodes = -(-asked.gpus // partition.gpus_per_node)
    if not nodes and launcher != "none" and (asked.total_gpus or launcher == "torchrun"):
        nodes = 1  # Ranks pick their GPU by local rank, so the scheduler mustn't scatter them.
    if not nodes and (asked.gpus or 0) > 1 and _is_one_program(step):
        nodes = 1  # It sees only its own node's GPUs, and the scheduler would take them wherever they are free.
    if not nodes and partition.whole_nodes and partition.cpus and asked.tasks and not asked.total_gpus:
        tasks_on_a_node = max(1, partition.cpus // (asked.cpus_per_task or 1))
        nodes = -(-asked.tasks // tasks_on_a_node)  # Each further node would be billed.
    resources = replace(asked, nodes=nodes)
    if launcher in ("mpi", "horovod") and resources.total_gpus and not (asked.tasks or asked.tasks_per_node):
        resources = replace(resources, tasks_per_node=resources.node_gpus)
    return resources


def contradictions(resources: Resources) -> Iterator[Problem]:
    nodes, tasks = resources.nodes or 1, resources.tasks
    if resources.gpus and resources.gpus % nodes:
        problem = f"{resources.gpus} GPUs don't divide evenly over {nodes} nodes"
        yield Problem("resources.gpus", problem, "set nodes and gpus_per_node")
    if tasks and tasks < nodes:
        yield Problem("resources.tasks", f"{tasks} tasks can't use {nodes} nodes", "did you mean tasks_per_node?")
    if tasks and resources.tasks_per_node and tasks > resources.tasks_per_node * nodes:
        yield Problem("resources.tasks", "is more than nodes times tasks_per_node", "keep one of the two")


def is_among(model: str, models: Sequence[str], profile: Profile) -> bool:
    """The job and the partition may each use the site's name, or the one that `gpu_types` gives it."""
    names = {profile.gpu_name(each).lower() for each in models}
    return profile.gpu_name(model).lower() in names


def _excesses(resources: Resources, where: str, partition: Partition, profile: Profile) -> Iterator[Problem]:
    gpus = resources.node_gpus
    # Tasks that name no node count may spread over several.
    spread = resources.tasks and not resources.nodes and not gpus
    one_node = replace(resources, tasks=1) if spread else resources
    cpus, memory = one_node.node_cpus, one_node.node_memory
    memory_key = "memory" if resources.memory else "memory_per_cpu"
    cpus_key = "cpus_per_task" if resources.cpus_per_task else "tasks" if resources.tasks else "tasks_per_node"
    cpus_key = "cpus_per_gpu" if gpus and resources.cpus_per_gpu else cpus_key
    gpus_key = "gpus" if resources.gpus else "gpus_per_node"

    def excess(key: str, asked: object, most: object, unit: str = "") -> Problem:
        problem = f"{asked}{unit} is more than the {most} that {where} allows"
        return Problem(f"resources.{key}", problem, f"ask for at most {most}{unit}, or name another partition")

    if gpus and partition.gpus_per_node == 0:
        yield Problem(f"resources.{gpus_key}", f"{where} has no GPUs", "name a partition that has")
    elif partition.gpus_per_node and gpus > partition.gpus_per_node:
        yield excess(gpus_key, gpus, partition.gpus_per_node, " GPUs on a node")
    if (
        gpus
        and resources.gpu_type
        and partition.gpu_type
        and not is_among(resources.gpu_type, partition.gpu_type, profile)
    ):
        has = " and ".join(partition.gpu_type)
        yield Problem("resources.gpu_type", f"{where} has {has}, not {resources.gpu_type}", "ask for what it has")
    if partition.max_nodes and (resources.nodes or 1) > partition.max_nodes:
        yield excess("nodes", resources.nodes, partition.max_nodes, " nodes")
    for key, asked, least, unit in (
        ("nodes", node_count(resources, partition), partition.min_nodes, "nodes"),
        (gpus_key, resources.total_gpus, partition.min_gpus, "GPUs"),
    ):
        if least and asked < least:
            problem = f"{where} takes jobs of at least {least} {unit}, not {asked}"
            yield Problem(f"resources.{key}", problem, "ask for more, or name another partition")
    if partition.max_time and resources.time and resources.time > partition.max_time:
        yield excess("time", "an unlimited time" if resources.time == FOREVER else resources.time, partition.max_time)
    if partition.cpus and cpus > partition.cpus:
        yield excess(cpus_key, cpus, partition.cpus, " cores on a node")
    elif gpus and partition.max_cpus_per_gpu and cpus > partition.max_cpus_per_gpu * gpus:
        yield excess(cpus_key, -(-cpus // gpus), partition.max_cpus_per_gpu, " cores for each GPU")
    if memory and partition.memory and memory > partition.memory:
        yield excess(memory_key, memory, partition.memory, " on a node")
    elif memory and gpus and (most := partition.max_memory_per_gpu) and memory.mib > most.mib * gpus:
        yield excess(memory_key, replace(memory, mib=-(-memory.mib // gpus)), most, " for each GPU")
