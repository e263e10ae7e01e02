"""Spells a step's resources as sbatch's options."""

import re
from collections.abc import Sequence

from hpckit.config.job import Resources
from hpckit.config.profile import Profile
from hpckit.config.units import Duration, Memory, format_indices
from hpckit.plan.steps import Step
from hpckit.schedulers.slurm import directives
from hpckit.schedulers.slurm.options import SlurmOptions
from hpckit.schedulers.slurm.tokenizer import spell
from hpckit.schedulers.tokenizer import Option

# Beside the option of the same name, a directive takes the place of these.
_DISPLACES = {"mem": "mem-per-cpu", "mem-per-cpu": "mem", "ntasks-per-gpu": "ntasks-per-node", "no-requeue": "requeue"}


def lines(step: Step, profile: Profile) -> list[str]:
    """hpckit's own options, and then the job's directives. No option stands in both."""
    own, given = _options(step, profile), directives.last(step)
    passed = directives.passed(step)
    # sbatch would take only the last of these, so what both ask for goes into one.
    joined = set()
    if "gres" in own and "gres" in given:
        own["gres"] = f"{own['gres']},{given['gres'].value}"
        joined.add("gres")
    if "constraint" in given and own.get("constraint") not in (None, given["constraint"].value):
        joined.add("constraint")  # The job's constraint is the directive's already, and the GPU model was added.
    mails = [own.get("mail-type"), *(option.value for option in passed if option.name == "mail-type")]
    if len(kinds := [text for text in mails if text]) > 1:
        own["mail-type"] = ",".join(dict.fromkeys(",".join(kinds).upper().split(",")))
        joined.add("mail-type")
    for name, value, _ in directives.options(step.joined_directives):
        own[name] = _joined(name, given[name].value if name in given.keys() - joined else own.get(name), value or "")
        joined.add(name)
    displaced = {*given, *map(_DISPLACES.get, given)} - joined
    if "tres-per-task" in given and "cpu" in (given["tres-per-task"].value or ""):
        displaced.add("cpus-per-task")
    spelt = [spell(Option(name, value)) for name, value in own.items() if name not in displaced]
    return [*spelt, *directives.entries_with(step, [option for option in passed if option.name not in joined])]


def _joined(name: str, own: str | None, of_site: str) -> str:
    if name == "constraint":
        return _both(own, of_site)
    entries = own.split(",") if own else []
    kinds = {entry.partition(":")[0].lower() for entry in entries}  # The job may want more of the same resource.
    return ",".join([*entries, *(e for e in of_site.split(",") if e.partition(":")[0].lower() not in kinds)])


def _both(*constraints: str | None) -> str:
    """A constraint that holds where each of these does."""
    given = list(dict.fromkeys(filter(None, constraints)))
    if len(given) == 1:
        return given[0]
    terms: list[str] = []
    for text in given:
        if "|" in re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", text):
            terms.append(f"({text})")
        else:
            terms += [text] if re.search(r"[(\[]", text) else text.split("&")
    return "&".join(dict.fromkeys(terms))


def nodes(step: Step, profile: Profile) -> int | None:
    """A total of GPUs that is spelled node by node holds only on one node."""
    resources, gpus = step.resources, _gpu_option(step, profile)
    return resources.nodes or (1 if gpus and gpus[0] != "gpus" and not resources.gpus_per_node else None)


def _options(step: Step, profile: Profile) -> dict[str, str | None]:
    resources = step.resources
    gpus = _gpu_option(step, profile)
    one_task_each = (step.launcher != "none" or (gpus and gpus[0] == "gpus-per-task")) and not resources.tasks
    options: list[tuple[str, object]] = [
        ("job-name", step.title),
        ("account", resources.account),
        ("partition", resources.partition),
        ("qos", resources.qos),
        ("time", resources.time and _time(resources.time)),
        ("nodes", nodes(step, profile)),
        ("nodelist", resources.nodelist),
        ("ntasks", resources.tasks),
        ("ntasks-per-node", resources.tasks_per_node or (1 if one_task_each else None)),
        ("cpus-per-task", resources.cpus_per_task),
        *([gpus] if gpus else []),
        _memory_option(resources, profile),
        ("constraint", _constraint(resources, profile)),
        ("exclusive", resources.exclusive),
        ("array", step.is_array and array(step, range(step.job_count) if step.point else step.points)),
        ("requeue", step.max_requeues > 0),
        ("mail-type", ",".join(step.notify.when).upper()),
        ("mail-user", step.notify.email),
        ("output", "%x-%A_%a.out" if step.is_array else "%x-%j.out"),
    ]
    return {name: None if value is True else str(value) for name, value in options if value}


def _gpu_option(step: Step, profile: Profile) -> tuple[str, str] | None:
    resources, site = step.resources, SlurmOptions.of(profile)
    style, written = site.gpus, directives.gpu_keys(step)
    if not resources.total_gpus or style == "none" or (written and not (resources.gpus and resources.gpus_per_node)):
        return None
    # --gpus=4 may give two nodes three and one, and ranks count on an even share.
    even = (resources.nodes or 1) > 1 and (step.launcher != "none" or not resources.gpus)
    if written:  # A total and a count for each node: the directives give one of the two, or both.
        if len(written) > 1:
            return None
        style = "gpus" if "gpus_per_node" in written else "gres" if style in ("auto", "gres") else "gpus-per-node"
    elif style == "auto":
        style = "gpus" if resources.gpus and not even else "gres"
    elif (style == "gpus" and even) or (style == "gpus-per-task" and not _shares_by_task(step)):
        style = "gpus-per-node"
    model = f"{profile.gpu_name(resources.gpu_type)}:" if resources.gpu_type and site.gpu_type == "name" else ""
    count = resources.total_gpus if style == "gpus" else resources.node_gpus
    count //= resources.node_tasks if style == "gpus-per-task" else 1
    return style, f"{'gpu:' if style == 'gres' else ''}{model}{count}"


def _shares_by_task(step: Step) -> bool:
    """--gpus-per-task also binds them, so srun's tasks must be the ranks. torchrun and mpirun have one on a node."""
    resources = step.resources
    even = resources.total_tasks == resources.node_tasks * (resources.nodes or 1)
    by_srun = resources.node_tasks == 1 or step.launcher in ("srun", "none")
    counted = not {"ntasks-per-gpu", "gpus-per-task", "tres-per-task"} & directives.last(step).keys()
    return even and by_srun and counted and resources.node_gpus % resources.node_tasks == 0


def _constraint(resources: Resources, profile: Profile) -> str | None:
    if not (resources.total_gpus and resources.gpu_type and SlurmOptions.of(profile).gpu_type == "constraint"):
        return resources.constraint
    return _both(resources.constraint, profile.gpu_name(resources.gpu_type))


def _memory_option(resources: Resources, profile: Profile) -> tuple[str, Memory | None]:
    style = SlurmOptions.of(profile).memory
    if style == "per-gpu" and resources.node_memory and resources.total_gpus:
        return "mem-per-gpu", Memory(-(-resources.node_memory.mib // resources.node_gpus))
    if style == "per-cpu" and resources.memory:
        return "mem-per-cpu", Memory(-(-resources.memory.mib // resources.node_cpus))
    if style != "per-node" and resources.memory_per_cpu:
        return "mem-per-cpu", None if style == "none" else resources.memory_per_cpu
    return "mem", None if style == "none" else resources.node_memory


def array(step: Step, indices: Sequence[int]) -> str:
    return format_indices(indices) + (f"%{step.max_parallel}" if step.max_parallel else "")


def _time(time: Duration) -> str:
    days, minutes = divmod(time.minutes, 24 * 60)
    return f"{f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:00"
