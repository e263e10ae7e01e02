"""Works out the resources that a job leaves open, and holds them against the site's partitions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hpckit.config.job import Resources
from hpckit.config.profile import Partition, Profile
from hpckit.plan.steps import Objection, Step


def size(step: Step, profile: Profile) -> tuple[Resources, list[Objection]]:
    """The step's resources in a partition that they fit, or what stands in the way."""
    asked = step.resources
    if asked.total_gpus and not asked.gpu_type:
        asked = replace(asked, gpu_type=profile.default_gpu_type)
        step = replace(step, resources=asked)
    if asked.partition or not any(partition.auto for partition in profile.partitions.values()):
        named = [name for name in (asked.partition or "").split(",") if name in profile.partitions]
        tries = [_try(step, name, profile.partitions[name]) for name in named] or [_try(step, "", Partition())]
    else:
        tries = []
        for name, partition in _candidates(asked, profile):
            resources, objections = _try(step, name, partition)
            tries.append((replace(resources, partition=name), objections))
    return min(tries, key=lambda attempt: bool(attempt[1]))


def _candidates(asked: Resources, profile: Profile) -> list[tuple[str, Partition]]:
    """In the profile's order, but with GPU partitions first for a GPU job and last for any other."""
    partitions = [(name, partition) for name, partition in profile.partitions.items() if partition.auto]
    if any(partition.gpus_per_node for _, partition in partitions):
        partitions = [(name, replace(p, gpus_per_node=p.gpus_per_node or 0)) for name, p in partitions]
    return sorted(partitions, key=lambda pair: bool(pair[1].gpus_per_node) != bool(asked.total_gpus))


def _try(step: Step, name: str, partition: Partition) -> tuple[Resources, list[Objection]]:
    resources = _complete(step.resources, step.launcher, partition)
    return resources, [*_contradictions(resources), *_excesses(resources, f"partition {name}", partition)]


def _complete(asked: Resources, launcher: str, partition: Partition) -> Resources:
    nodes = asked.nodes
    if not nodes and asked.tasks and asked.tasks_per_node:
        nodes = -(-asked.tasks // asked.tasks_per_node)
    if not nodes and asked.gpus and (partition.gpus_per_node or 0) > 0:
        nodes = -(-asked.gpus // (partition.gpus_per_node or 1))
    if not nodes and launcher != "none" and (asked.total_gpus or launcher == "torchrun"):
        nodes = 1  # Ranks pick their GPU by local rank, so the scheduler mustn't scatter them.
    resources = replace(asked, nodes=nodes)
    if launcher in ("mpi", "horovod") and resources.total_gpus and not (asked.tasks or asked.tasks_per_node):
        return replace(resources, tasks_per_node=resources.node_gpus)
    return resources


def _contradictions(resources: Resources) -> Iterator[Objection]:
    nodes, tasks = resources.nodes or 1, resources.tasks
    if resources.gpus and resources.gpus % nodes:
        yield Objection(
            "resources.gpus",
            f"{resources.gpus} GPUs don't divide evenly over {nodes} nodes",
            "set nodes and gpus_per_node",
        )
    if tasks and tasks < nodes:
        yield Objection("resources.tasks", f"{tasks} tasks can't use {nodes} nodes", "did you mean tasks_per_node?")
    if tasks and resources.tasks_per_node and tasks > resources.tasks_per_node * nodes:
        yield Objection("resources.tasks", "is more than nodes times tasks_per_node", "keep one of the two")


def _excesses(resources: Resources, where: str, partition: Partition) -> Iterator[Objection]:
    gpus = resources.node_gpus
    # Tasks that name no node count may spread over several.
    spread = resources.tasks and not resources.nodes and not gpus
    one_node = replace(resources, tasks=1) if spread else resources
    cpus, memory = one_node.node_cpus, one_node.node_memory
    memory_key = "memory" if resources.memory else "memory_per_cpu"
    cpus_key = "cpus_per_task" if resources.cpus_per_task else "tasks" if resources.tasks else "tasks_per_node"
    gpus_key = "gpus" if resources.gpus else "gpus_per_node"

    def excess(key: str, asked: object, most: object, unit: str = "") -> Objection:
        problem = f"{asked}{unit} is more than the {most} that {where} allows"
        return Objection(f"resources.{key}", problem, f"ask for at most {most}{unit}, or name another partition")

    if gpus and partition.gpus_per_node == 0:
        yield Objection(f"resources.{gpus_key}", f"{where} has no GPUs", "name a partition that has")
    elif partition.gpus_per_node and gpus > partition.gpus_per_node:
        yield excess(gpus_key, gpus, partition.gpus_per_node, " GPUs on a node")
    models = [model.lower() for model in partition.gpu_type]
    if gpus and resources.gpu_type and models and resources.gpu_type.lower() not in models:
        has = " and ".join(partition.gpu_type)
        yield Objection("resources.gpu_type", f"{where} has {has}, not {resources.gpu_type}", "ask for what it has")
    if partition.max_nodes and (resources.nodes or 1) > partition.max_nodes:
        yield excess("nodes", resources.nodes, partition.max_nodes, " nodes")
    if partition.max_time and resources.time and resources.time > partition.max_time:
        yield excess("time", resources.time, partition.max_time)
    if partition.cpus and cpus > partition.cpus:
        yield excess(cpus_key, cpus, partition.cpus, " cores on a node")
    elif gpus and partition.max_cpus_per_gpu and cpus > partition.max_cpus_per_gpu * gpus:
        yield excess(cpus_key, -(-cpus // gpus), partition.max_cpus_per_gpu, " cores for each GPU")
    if memory and partition.memory and memory > partition.memory:
        yield excess(memory_key, memory, partition.memory, " on a node")
    elif memory and gpus and (most := partition.max_memory_per_gpu) and memory.mib > most.mib * gpus:
        yield excess(memory_key, replace(memory, mib=-(-memory.mib // gpus)), most, " for each GPU")
