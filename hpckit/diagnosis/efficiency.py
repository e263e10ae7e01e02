"""Holds what a job used against what it asked for."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from hpckit.config.job import Resources
from hpckit.config.units import Duration, Memory
from hpckit.formatting import roughly
from hpckit.records import Job
from hpckit.schedulers.accounting import Details

_SAMPLE = re.compile(r"^hpckit: point (\d+) used cpu=(\d*) memory=(\d+) gpu=(\d*) gpu_memory=(\d*)$", re.MULTILINE)
_LONG_ENOUGH = 3  # Seconds. The samples of a shorter job say nothing.


class Use(NamedTuple):
    """Each as (used, asked for), where known."""

    seconds: tuple[float, int | None]
    cores: tuple[float, int] | None = None
    memory_mib: tuple[int, int | None] | None = None
    gpu_percent: int | None = None
    gpu_memory_mib: int | None = None


class Sampled(NamedTuple):
    """By the supervisor, on the job's first node."""

    cpu_seconds: float | None = None
    memory_mib: int | None = None
    gpu_percent: int | None = None
    gpu_memory_mib: int | None = None

    @classmethod
    def of(cls, figures: Iterable[str]) -> "Sampled":
        return cls(*(int(text) if text else None for text in figures))


def measure(job: Job, resources: Resources, details: Details, notes: str) -> Use | None:
    """Of a job that has ended."""
    if not (job.started and job.ended):
        return None
    figures = next((found[1:] for found in reversed(_SAMPLE.findall(notes)) if int(found[0]) == job.key[1]), ())
    return combine(job.ended - job.started, resources, details, Sampled.of(figures))


def combine(seconds: float, resources: Resources, details: Details, sampled: Sampled) -> Use:
    """The scheduler's figures cover every node. The supervisor's samples fill in for a job on one."""
    cpu, memory, gpu, gpu_memory = sampled
    if (resources.nodes or 1) > 1:
        cpu = memory = None
    # A scheduler that measures nothing says 0 too.
    if details.cpu_seconds or (cpu is None and details.peak_mib):
        cpu = details.cpu_seconds
    memory = max(details.peak_mib or 0, memory or 0)
    cores = details.cpus or resources.total_tasks * (resources.cpus_per_task or 1)
    asked = resources.node_memory.mib if resources.node_memory else None
    return Use(
        (seconds, resources.time.seconds if resources.time else details.limit_seconds),
        (cpu / seconds, cores) if cpu is not None and seconds >= _LONG_ENOUGH else None,
        (memory, asked) if memory and seconds >= _LONG_ENOUGH else None,
        gpu,
        gpu_memory,
    )


def describe(use: Use) -> list[str]:
    seconds, limit = use.seconds
    lines = [f"time    {roughly(seconds)}" + (f" of {Duration(limit)}" if limit else "")]
    if use.cores:
        lines.append(f"CPU     {use.cores[0]:.1f} of {use.cores[1]} cores busy, on average")
    if use.memory_mib:
        peak, asked = use.memory_mib
        lines.append(f"memory  {_size(peak)}{f' of {Memory(asked)}' if asked else ''} at the highest sample")
    if use.gpu_percent is not None:
        held = f", {_size(use.gpu_memory_mib)} of memory at the most" if use.gpu_memory_mib else ""
        lines.append(f"GPU     {use.gpu_percent}% busy, on average{held}")
    return lines


def tighter(use: Use, resources: Resources) -> dict[str, str]:
    """Resources of which the job used less than a third, each with a request that leaves half as much again."""
    advice = {}
    seconds, limit = use.seconds
    if limit and (enough := math.ceil(max(seconds, 1) * 1.5 / 300) * 300) * 2 <= limit:
        advice["time"] = str(Duration(enough))
    if use.cores and resources.cpus_per_task:
        enough = max(1, math.ceil(use.cores[0] * 1.5 / resources.total_tasks))
        if enough * 2 < resources.cpus_per_task:
            advice["cpus_per_task"] = str(enough)
    if use.memory_mib and (asked := use.memory_mib[1]):
        enough = math.ceil(use.memory_mib[0] * 1.5 / 1024) * 1024
        if enough * 2 <= asked:
            advice["memory"] = str(Memory(enough))
    return advice


def _size(mib: int) -> str:
    return f"{mib}M" if mib < 1024 else f"{mib / 1024:.1f}G"
