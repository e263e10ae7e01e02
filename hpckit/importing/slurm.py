"""Turns sbatch's options into a job file's keys. What no key can say exactly stays a directive."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial

from hpckit import shell
from hpckit.config.profile import Profile
from hpckit.config.schema import nearest
from hpckit.config.units import Duration, Memory
from hpckit.errors import InputError
from hpckit.importing import sbatch
from hpckit.importing.draft import Draft, Option

PREFIX = "#SBATCH"
READS_LATE_DIRECTIVES = False

_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_NUMBER = r"\d{1,9}"


def translate(lines: Iterable[tuple[int, str]], draft: Draft, profile: Profile) -> list[str]:
    """Fill in the draft. Gives the shell lines that have to run before the script's own."""
    options = _last_of_each(sbatch.options(lines, draft))
    given = {option.name: option for option in options}
    if len(rivals := [given[name] for name in _MEMORY if name in given]) > 1:
        problem = f"sbatch refuses --{rivals[0].name} together with --{rivals[1].name}"
        raise draft.error(rivals[1].line, problem, "keep one of the two")
    taken = set()
    for name, take in _KEYS.items():
        if name in given and not _is_entangled(name, given, draft) and take(given[name], draft):
            taken.add(name)
    for option in options:
        if option.name in ("wait", "test-only", "wrap"):
            draft.warn(option.line, f"--{option.name} is left out: it steers sbatch, not the job")
        elif option.name not in taken:
            draft.keep("slurm", sbatch.spell(option), option.line)
        if not sbatch.is_known(option.name):
            guess = nearest(option.name, _KEYS)
            fix = f"did you mean --{guess}?" if guess else None
            draft.warn(option.line, f"--{option.name} is kept, but only a site's plugin could know it", fix)
    return _enter(given["chdir"].value or ".") if "chdir" in given else []


def _last_of_each(options: Iterable[Option]) -> list[Option]:
    last: dict[object, Option] = {}
    for option in options:
        key = option.name if sbatch.is_known(option.name) else option
        earlier = last.pop(key, None)
        if earlier and option.name == "mail-type":  # These add up until Slurm 24.11. One list works everywhere.
            kinds = dict.fromkeys(f"{earlier.value},{option.value}".split(","))
            last[key] = option._replace(value=",".join(kinds))
        else:
            last[key] = option
    return list(last.values())


def _is_entangled(name: str, given: dict[str, Option], draft: Draft) -> bool:
    """Whether this option, as a key, would change what another one means."""
    if name in ("gpus", "gpus-per-node"):
        return "gres" in given or (name == "gpus" and "gpus-per-node" in given)
    # From the two task counts hpckit would work out a node count, which the script leaves to Slurm.
    return name == "ntasks-per-node" and "ntasks" in given and not draft.get("nodes")


def _enter(folder: str) -> list[str]:
    if folder.rstrip("/") == ".":
        return []
    start = "" if folder.startswith("/") else '"${SLURM_SUBMIT_DIR:-.}"/'  # By hand, sbatch has gone there already.
    return [f"cd {start}{shell.quote(folder)} || exit"]


def _text(key: str, option: Option, draft: Draft) -> bool:
    return draft.set(key, option.value, option.line)


def _count(key: str, option: Option, draft: Draft) -> bool:
    match = re.fullmatch(rf"({_NUMBER})(?:-\1)?", option.value or "", re.ASCII)
    return bool(match and draft.set(f"resources.{key}", int(match[1]), option.line))


def _tasks(option: Option, draft: Draft) -> bool:
    """Slurm settles a task count that doesn't suit the nodes by itself, where a job file would be refused."""
    if not re.fullmatch(_NUMBER, option.value or "", re.ASCII):
        return False
    tasks, nodes, on_each = int(option.value or 0), draft.get("nodes"), draft.get("tasks_per_node")
    if nodes and not nodes <= tasks <= nodes * (on_each or tasks):
        return False
    return _count("tasks", option, draft)


def _gpus(key: str, prefix: str, option: Option, draft: Draft) -> bool:
    match = re.fullmatch(rf"{prefix}(?::(?!\d+$)([\w.-]+))??(?::({_NUMBER}))?", f":{option.value}", re.ASCII)
    count = int(match[2] or 1) if match else 0
    if not (match and count) or (key == "gpus" and count % (draft.get("nodes") or 1)):
        return False
    if match[1]:
        draft.set("resources.gpu_type", match[1], option.line)
    return draft.set(f"resources.{key}", count, option.line)


def _time(option: Option, draft: Draft) -> bool:
    text = option.value or ""
    if text.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return False
    if not (match := re.fullmatch(rf"(?:({_NUMBER})-)?({_NUMBER}(?::\d{{0,9}}){{0,2}})", text, re.ASCII)):
        return _leniently("time", Duration.parse, option, draft)
    fields = [int(field or 0) for field in match[2].split(":")]
    sizes = (3600, 60, 1) if match[1] or len(fields) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86400 + sum(field * size for field, size in zip(fields, sizes, strict=False))
    return draft.set("resources.time", str(Duration(Duration(seconds).minutes * 60)), option.line)


def _memory(key: str, option: Option, draft: Draft) -> bool:
    if not (match := re.fullmatch(r"(\d{1,12})(?:([KMGT])B?)?", (option.value or "").upper(), re.ASCII)):
        return _leniently(key, Memory.parse, option, draft)
    # 0 is all that the node has.
    size = int(match[1]) and Memory.parse(match[1] + (match[2] or "M"))
    return bool(size) and draft.set(f"resources.{key}", str(size), option.line)


def _leniently(key: str, parse: Callable[[str], object], option: Option, draft: Draft) -> bool:
    """A value such as 1.5G or 2h, which sbatch refuses although its meaning is plain."""
    try:
        value = str(parse(option.value or ""))
    except InputError as error:
        raise draft.error(option.line, f"--{option.name}: {error.problem}", error.fix) from None
    draft.warn(option.line, f"sbatch would refuse --{option.name}={option.value}; it is taken as {value}")
    return draft.set(f"resources.{key}", value, option.line)


def _array(option: Option, draft: Draft) -> bool:
    match = re.fullmatch(rf"\[?([\d,:-]+?),?\]?(?:%({_NUMBER}))?\]?", option.value or "", re.ASCII)
    if not (match and draft.set("array", match[1], option.line)):
        raise draft.error(option.line, f"{option.value} is no list of at most 100,000 indices", "write it like 1-20%4")
    draft.set("max_parallel", int(match[2] or 0), option.line)
    return True


def _exclusive(option: Option, draft: Draft) -> bool:
    return option.value is None and draft.set("resources.exclusive", True, option.line)


# In the order in which they are taken: tasks and GPUs depend on the nodes.
_KEYS: dict[str, Callable[[Option, Draft], bool]] = {
    "job-name": partial(_text, "name"),
    **{name: partial(_text, f"resources.{name}") for name in ("partition", "account", "qos", "constraint", "nodelist")},
    "nodes": partial(_count, "nodes"),
    "ntasks-per-node": partial(_count, "tasks_per_node"),
    "ntasks": _tasks,
    "cpus-per-task": partial(_count, "cpus_per_task"),
    "gres": partial(_gpus, "gpus_per_node", "(?::gres)?:gpu"),
    "gpus-per-node": partial(_gpus, "gpus_per_node", ""),
    "gpus": partial(_gpus, "gpus", ""),
    "mem": partial(_memory, "memory"),
    "mem-per-cpu": partial(_memory, "memory_per_cpu"),
    "time": _time,
    "exclusive": _exclusive,
    "array": _array,
}
