"""Spells a step's resources as bsub's options."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hpckit.config.job import Resources
from hpckit.config.profile import Profile
from hpckit.config.units import Memory, format_indices
from hpckit.plan.steps import Step
from hpckit.schedulers.lsf import directives
from hpckit.schedulers.lsf.directives import RESERVED_GPUS, RESERVED_MEMORY, SPAN, reserved
from hpckit.schedulers.lsf.options import LsfOptions
from hpckit.schedulers.lsf.tokenizer import spell
from hpckit.schedulers.tokenizer import Option

_SAME_AS = {"-oo": "-o", "-nnodes": "-n", "-rn": "-r"}
_KIB = {"KB": 1, "MB": 1 << 10, "GB": 1 << 20}


def lines(step: Step, profile: Profile) -> list[str]:
    """One option a line. A job file's own option displaces hpckit's: LSF doesn't say which of two would win."""
    resources, site = shape(step, profile), LsfOptions.of(profile)
    passed = [(option.name, option.value or "") for option in directives.passed(step)]
    displaced = {_SAME_AS.get(name, name) for name, _ in passed} - {"-R"}
    their_own = " ".join(value for name, value in passed if name == "-R")
    placed = is_placed(step, site)
    counts_gpus = reserved(RESERVED_GPUS, their_own) or any(name == "-gpu" and "num=" in text for name, text in passed)
    requirement = _requirement(resources, profile, their_own, placed=placed, with_gpus=not counts_gpus)
    gpu = _gpu(resources, profile) if gpu_style(site) == "gpu" and not reserved(RESERVED_GPUS, their_own) else {}
    passed = [(name, _completed(value, gpu) if name == "-gpu" else value) for name, value in passed]
    if site.legacy:  # It takes -R only once.
        requirement += [value for name, value in passed if name == "-R"]
        passed = [(name, value) for name, value in passed if name != "-R"]
    slots = (resources.nodes or 1) * resources.node_cpus
    limit = _memory(resources, site.memory_limit, site, bare_unit="KB")
    indices = step.array or range(1, (step.job_count if step.point else len(step.points)) + 1)
    mail_at_end = "-N" if "end" in step.notify.when or site.legacy else "-Ne"
    options: list[tuple[str, str | bool | None]] = [
        ("-J", job_name(step) + (array_suffix(step, indices) if step.is_array else "")),
        ("-P", resources.account),
        ("-q", resources.partition and resources.partition.replace(",", " ")),
        ("-W", "{}:{:02}".format(*divmod(resources.time.minutes, 60)) if resources.time else None),
        ("-n", str(slots)),
        ("-m", resources.nodelist and re.sub(r",(?![^\[]*\])", " ", resources.nodelist)),
        ("-R", " ".join(requirement)),
        ("-M", limit),
        ("-gpu", ":".join(gpu.values())),
        ("-x", resources.exclusive),
        ("-r", step.max_requeues > 0),
        ("-B", "begin" in step.notify.when),
        (mail_at_end, bool({"end", "fail"} & set(step.notify.when))),
        ("-u", step.notify.email),
        ("-o", f"{job_name(step)}-%J{'_%I' if step.is_array else ''}.out"),
    ]
    own = [(name, "" if value is True else value) for name, value in options if value and name not in displaced]
    return [spell(Option(name, value or None)) for name, value in [*own, *passed]]


def shape(step: Step, profile: Profile) -> Resources:
    """The resources on a known number of hosts. LSF would scatter slots, even those of one task."""
    resources = step.resources
    partition = profile.partitions.get(resources.partition or "")
    if resources.nodes or _may_scatter(step, LsfOptions.of(profile)) or not (partition and partition.cpus):
        return resources
    tasks_on_a_host = max(1, partition.cpus // (resources.cpus_per_task or 1))
    if resources.memory_per_cpu and partition.memory:
        task_mib = resources.memory_per_cpu.mib * (resources.cpus_per_task or 1)
        tasks_on_a_host = max(1, min(tasks_on_a_host, partition.memory.mib // task_mib))
    return replace(resources, nodes=-(-resources.total_tasks // tasks_on_a_host))


def is_placed(step: Step, site: LsfOptions) -> bool:
    """Whether hpckit says how the slots lie on hosts, and neither the job's directives nor LSF do."""
    for name, value, _ in directives.passed(step):
        if _SAME_AS.get(name, name) == "-n" or (name == "-R" and SPAN.search(value or "")):
            return False
    return not _may_scatter(step, site)


def _may_scatter(step: Step, site: LsfOptions) -> bool:
    """Whether the request means the same however LSF spreads its slots."""
    asked = step.resources
    if step.launcher != "none" or not asked.tasks or asked.nodes or asked.total_gpus or (asked.cpus_per_task or 1) > 1:
        return False
    exact = {"none", *(["host"] if asked.memory else ["slot", "job"])}
    return not asked.node_memory or {site.memory_reserve, site.memory_limit} <= exact


def job_name(step: Step) -> str:
    """An array's name may hold only these characters, and the name with its indices 255."""
    return re.sub(r"^-|[^\w.-]", "_", step.title, flags=re.ASCII)[:60]


def array_suffix(step: Step, indices: Sequence[int]) -> str:
    return f"[{format_indices(indices)}]" + (f"%{step.max_parallel}" if step.max_parallel else "")


def gpu_style(site: LsfOptions) -> str:
    return "rusage" if site.legacy and site.gpus == "gpu" else site.gpus


def model(resources: Resources, profile: Profile) -> str | None:
    return profile.gpu_name(resources.gpu_type) if resources.gpu_type and resources.total_gpus else None


def _requirement(resources: Resources, profile: Profile, theirs: str, *, placed: bool, with_gpus: bool) -> list[str]:
    site = LsfOptions.of(profile)
    # Slurm's a&b and a|b are a && b and a || b.
    wanted = [re.sub(r" *([&|])\1? *", r" \1\1 ", resources.constraint)] if resources.constraint else []
    selects_model = site.gpu_type == "constraint" or (site.gpu_type == "name" and gpu_style(site) != "gpu")
    if selects_model and (name := model(resources, profile)):
        wanted = [*(f"({text})" if "|" in text else text for text in wanted), name]
    usage = []
    reserve = _memory(resources, site.memory_reserve, site, bare_unit="MB")
    if reserve and not reserved(RESERVED_MEMORY, theirs):
        usage.append(f"mem={reserve}")
    if with_gpus and resources.total_gpus and gpu_style(site) == "rusage":
        usage.append(f"ngpus_excl_p={resources.node_gpus}")
    span = f"ptile={resources.node_cpus}" if (resources.nodes or 1) > 1 else "hosts=1"
    sections = {
        "select": " && ".join(wanted),
        "rusage": ":".join(usage),
        "span": span if placed and (resources.nodes or 1) * resources.node_cpus > 1 else "",
    }
    return [f"{section}[{text}]" for section, text in sections.items() if text]


def _memory(resources: Resources, scope: str, site: LsfOptions, *, bare_unit: str) -> str | None:
    """The size that gives each host the job's memory, where the site counts it for `scope`."""
    if not resources.node_memory or scope == "none":
        return None
    kib = resources.node_memory.mib << 10
    kib = {"slot": -(-kib // resources.node_cpus), "job": kib * (resources.nodes or 1)}.get(scope, kib)
    if unit := site.memory_unit or (bare_unit if site.legacy else None):
        return str(-(-kib // _KIB[unit]))
    return f"{Memory(-(-kib // 1024))}B"


def _gpu(resources: Resources, profile: Profile) -> dict[str, str]:
    """The parts of -gpu, each under the pattern of those that would displace it."""
    if not resources.total_gpus:
        return {}
    site = LsfOptions.of(profile)
    # By default LSF may give a card to two jobs.
    sharing = f"mode={site.gpu_mode}" if site.gpu_mode else "j_exclusive=yes"
    scope = "/host" if site.counts_gpus_per_slot else ""
    parts = {"num": f"num={resources.node_gpus}{scope}", "mode|j_exclusive": sharing}
    if site.gpu_type == "name" and (name := model(resources, profile)):
        parts["gmodel"] = f"gmodel={name}"
    return parts


def _completed(theirs: str, own: dict[str, str]) -> str:
    """A job file's -gpu with no count of its own adds to hpckit's. One with a count gets only a mode and a model."""
    kept = [part for keys, part in own.items() if not re.search(rf"\b({keys})=", theirs)]
    if "num=" in theirs:
        return ":".join([theirs, *(part for part in kept if not part.startswith("j_exclusive"))])
    return ":".join(kept if theirs == "-" and kept else [*kept, theirs])
