"""Works out a step's params and points, from `params`, `sweep`, `samples` and `sweep_file`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpckit.config import params, sampling
from hpckit.config.schema import Tree, Value
from hpckit.config.sweep import Sweep
from hpckit.config.units import MAX_POINTS
from hpckit.errors import InputError
from hpckit.plan.steps import ONLY_STEP, Problem, Step

_TOO_MANY = Problem("sweep", f"has more than the {MAX_POINTS:,} points that one run can hold", "use fewer values")


def resolve(step: Step, tree: Tree) -> tuple[Step, list[Problem]]:
    """Afterwards its sweep is a grid or a list of points, whatever it was made from."""
    problems: list[Problem] = []
    sweep = _drawn(step, problems)
    swept = {*(sweep.names if sweep else ()), *(step.sweep_file.columns if step.sweep_file else ())}
    # To Hydra, null is a value. As the default of a swept name, it lets a point leave that out.
    nulls = {"hydra": tree.get("params") or {}, "flags": swept}.get(step.params_as, ())
    kept = (name for name, value in (tree.get("params") or {}).items() if value or name in nulls)
    step = replace(step, params={name: step.params.get(name, params.NULL) for name in kept})
    step = replace(step, sweep=_with_rows(step, sweep, problems) if step.sweep_file else sweep)
    return step, [*problems, *_of_sweep(step, tree), *_of_names(step), *_of_nulls(step, tree)]


def _drawn(step: Step, problems: list[Problem]) -> Sweep | None:
    sweep = step.sweep
    axes: dict[str, sampling.Axis] = {**sweep.grid, **sweep.undrawn} if sweep else {}
    if step.sweep_seed is not None and not step.samples and (sweep or step.name == ONLY_STEP):
        problems.append(Problem("sweep_seed", "has no effect without samples", warning=True))
    if not step.samples:
        for name in (name for name, axis in axes.items() if isinstance(axis, sampling.Distribution)):
            problems.append(Problem(f"sweep.{name}", "is drawn at random, but not how often", "add `samples: 20`"))
        return None if sweep and sweep.undrawn else sweep
    if not axes:
        if sweep or step.sweep_file or step.name == ONLY_STEP:
            fix = "delete it" + ("; for your param of that name, write params.samples" * ("samples" in step.params))
            problems.append(Problem("samples", "there are no lists or distributions under `sweep` to draw from", fix))
        return sweep
    try:
        return Sweep(chosen=sampling.draw(tuple(axes.items()), step.samples, step.sweep_seed or 0))
    except InputError as error:
        problems.append(Problem("samples", error.problem, error.fix))
        return None


def _with_rows(step: Step, sweep: Sweep | None, problems: list[Problem]) -> Sweep | None:
    """Each of the sheet's rows, at each point of the sweep."""
    sheet = step.sweep_file
    assert sheet
    if sheet.error:
        problems.append(Problem("sweep_file", sheet.error.problem, sheet.error.fix))
        return None
    problems += [Problem("sweep_file", each.problem, each.fix, warning=True) for each in sheet.warnings]
    rows, found = sheet.points, []
    for name in sheet.columns:
        if sweep and name in sweep.names:
            found.append(Problem("sweep_file", f"its column {name} is under `sweep` too", "keep one of the two"))
        gap = next((number for number, row in enumerate(rows) if name not in row), None)
        if gap is not None and name not in step.params:
            fix = f'fill it in, or give a default: params: {{{name}: ""}}'
            found.append(Problem("sweep_file", f"{sheet.place(gap)} has no {name}", fix))
    if sweep and sweep.size * len(rows) > MAX_POINTS:
        found.append(_TOO_MANY)
    problems += found
    if found:
        return None
    others = [sweep.values(point) for point in range(sweep.size)] if sweep else [{}]
    return Sweep(chosen=tuple(row | other for row in rows for other in others))


def _of_sweep(step: Step, tree: Tree) -> Iterator[Problem]:
    if not (sweep := step.sweep):
        return
    if sweep.size > MAX_POINTS:
        yield _TOO_MANY
    axes = tree["sweep"] if isinstance(tree.get("sweep"), dict) else {}
    prefix = "" if step.name == ONLY_STEP else f"steps.{step.name}."
    for name in sweep.names:
        param = (tree.get("params") or {}).get(name)
        is_in_all = all(name in point for point in sweep.chosen)
        if param and param.where.source == "--set" and is_in_all:
            if axes.get(name):
                yield Problem(f"params.{name}", "the sweep sets it", f"use --set {prefix}sweep.{name}=VALUE")
            else:
                key = "sweep_file" if step.sweep_file and name in step.sweep_file.columns else "sweep"
                yield Problem(f"params.{name}", f"every point of `{key}` sets it", f"change {key}, or rerun one point")
        if not (is_in_all or name in step.params):
            yield Problem("sweep", f"some points have no {name}", "give it in each, or a default under params")
    for name, axis in axes.items():
        if axis and _names_a_file(axis):
            fix = f"for a point for each line, write sweep_file: {{{name}: {axis.written}}}; or else [{axis.written}]"
            yield Problem(f"sweep.{name}", f"is the one value {axis.written}, and not that file's lines", fix, True)


def _names_a_file(axis: Value) -> bool:
    with suppress(OSError, RuntimeError):  # It is too long for a name, or `~x` is nobody's home.
        return isinstance(axis.written, str) and Path(axis.where.folder, Path(axis.written).expanduser()).is_file()
    return False


def _of_names(step: Step) -> Iterator[Problem]:
    first: dict[str, str] = {}
    for name in step.param_names:
        key, spelt = f"params.{name}" if name in step.params else f"sweep.{name}", params.spelling(name)
        if first.setdefault(spelt, name) != name:
            yield Problem(key, f"it and {first[spelt]} would both be ${spelt}", "keep one of the two")
        if name != spelt and f"${name}" in step.text and name[0] not in "+-":
            yield Problem(key, f"a shell doesn't read ${name} as one name", f"write ${spelt}", warning=True)
        given = step.environment.variables.get(spelt)
        if given is not None and not params.references(given, [name]) and step.sweep and name in step.sweep.names:
            problem = f"replaces the sweep's ${spelt} at every point"
            yield Problem(f"environment.variables.{spelt}", problem, "keep one of the two", warning=True)


def _of_nulls(step: Step, tree: Tree) -> Iterator[Problem]:
    for name in (name for name, value in (tree.get("params") or {}).items() if not value):
        if below := [
            each for each, value in step.params.items() if each.startswith(f"{name}.") and tree["params"][each]
        ]:
            problem = f"`{name}: null` doesn't unset {', '.join(below)}"
            yield Problem(f"params.{below[0]}", problem, "set each of them to null, or start from another base")
    axes = tree["sweep"] if isinstance(tree.get("sweep"), dict) else {}
    for name in (name for name, axis in axes.items() if not axis):
        if below := [each for each, axis in axes.items() if axis and each.startswith(f"{name}.")]:
            yield Problem(f"sweep.{below[0]}", f"`{name}: null` doesn't unset it", f"write `{below[0]}: null`")
