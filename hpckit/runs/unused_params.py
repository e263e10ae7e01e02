"""Warns of a sweep that nothing reads: all its points would run the same command, and all would complete."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hpckit import feedback
from hpckit.config import params
from hpckit.plan import arguments, preparation
from hpckit.plan.steps import Plan, Step
from hpckit.transfer.code.project import Project
from hpckit.transfer.listing import FILE

_LARGEST_SOURCE = 1 << 20  # A larger file is data.
_MOST_FILES, _MOST_BYTES = 5000, 32 << 20
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
_OTHER_JOB = re.compile(rb"""^[ \t]*"?sweep"?:""", re.MULTILINE)


def warn_of_sweeps(plan: Plan) -> None:
    for step in plan.steps:
        if step.passes_params and step.param_names:
            _warn_of_wrapper(plan, step)
        if not step.sweep:
            continue
        if step.environment.prepare:
            _warn_of_prepare(plan, step, list(map(params.spelling, step.sweep.names)))
        if step.passes_params or step.point_inputs:
            continue
        command = step.text
        names, others = list(map(params.spelling, step.sweep.names)), list(dict.fromkeys(_VARIABLE.findall(command)))
        if others and not _is_read_by_the_job(step, command, names) and not _may_be_read_by_the_code(plan, names):
            feedback.warn(
                f"{plan.request.source}: the sweep of {step.title} sets {', '.join(names)}, but its command uses"
                f" ${', $'.join(others)}, and no shipped file mentions the sweep's names"
                f"\n  every point would do the same: write ${names[0]} in the command"
            )


def _warn_of_wrapper(plan: Plan, step: Step) -> None:
    """A shell script in the code that is given the params, and doesn't pass them on."""
    wrapper = re.match(r"\s*(?:(?:ba|z)?sh(?: +-\w+)* +)?([\w./-]+\.sh)(?=\s|$)[^\n;&|]*\s*$", step.text)
    if not (wrapper and step.command and isinstance(plan.code.root, str)):
        return
    with suppress(OSError), Path(plan.code.root, wrapper[1]).open(errors="replace") as stream:
        if not (arguments.reads_arguments(text := stream.read(_LARGEST_SOURCE)) or re.search(r"\$\{?[@*1]", text)):
            feedback.warn(
                f"{plan.request.source}: params_as: {wrapper[1]} never reads its arguments"
                '\n  write "$@" after the program that it starts'
            )


def _warn_of_prepare(plan: Plan, step: Step, names: Sequence[str]) -> None:
    """A script that the lines run may look for a swept value, which is set only where they name it."""
    given = set(map(params.spelling, preparation.variants(step, preparation.whole_text(step))[0]))
    unset = "|".join(name for name in names if name not in given)
    if not (unset and isinstance(plan.code.root, str)):
        return
    read = re.compile(rf"""(?:\$\{{?|(?:environ(?:\.get)?|getenv)[(\[]\s*["'])({unset})\b""".encode())
    for word in re.findall(r"[\w./-]+\.(?:py|sh)\b", "\n".join(step.environment.prepare)):
        with suppress(OSError), Path(plan.code.root, word).open("rb") as stream:
            if found := read.search(stream.read(_LARGEST_SOURCE)):
                name = found[1].decode()
                feedback.warn(
                    f"{plan.request.source}: environment.prepare: {word} reads {name}, which is unset there"
                    f'\n  name it in the line, which then runs for each value: {name}="${name}" ...'
                )


def _is_read_by_the_job(step: Step, command: str, names: Sequence[str]) -> bool:
    environment = step.environment
    lines = [command, *environment.setup, *environment.after, *environment.variables.values(), *step.launcher_args]
    text = "\n".join([*lines, *environment.modules, environment.venv or "", environment.container or ""])
    name = f"(?:{'|'.join(names)}|HPCKIT_POINT)"
    # `--lr $LR` and `lr=$LR` don't read lr, while $((lr * 2)) and os.environ["lr"] do.
    return bool(re.search(rf"\$\{{?{name}\b|\$\{{!|(?<![\w-]){name}\b(?!=[^=])", text))


def _may_be_read_by_the_code(plan: Plan, names: Sequence[str]) -> bool:
    """True also for a project that is too large to search."""
    code = plan.code
    if not isinstance(code.root, str):
        return False
    with feedback.Context(feedback.Muted()):  # Packing the code gives the warnings.
        files = Project(Path(code.root), include=code.include, exclude=code.exclude).files.values()
    sources = [entry for entry in files if entry.kind == FILE and entry.size <= _LARGEST_SOURCE]
    if len(sources) > _MOST_FILES or sum(entry.size for entry in sources) > _MOST_BYTES:
        return True
    mention = re.compile(rf"\b(?:{'|'.join(names)}|HPCKIT_POINT)\b".encode())
    job_file = Path(plan.request.source).resolve()
    for path in (Path(entry.path) for entry in sources):
        text = path.read_bytes()
        if not mention.search(text) or b"\0" in text or path.resolve() == job_file:
            continue
        if not (path.suffix in (".yaml", ".yml", ".json") and _OTHER_JOB.search(text)):
            return True
    return False
