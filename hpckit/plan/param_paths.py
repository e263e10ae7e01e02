"""Params in `inputs`, `outputs` and `metrics`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hpckit.config import job, param_checks, params, schema
from hpckit.config.request import Request
from hpckit.config.schema import Problems, Value
from hpckit.config.schema.yaml_reader import Scalar, Where
from hpckit.config.units import MAX_POINTS
from hpckit.errors import InputError
from hpckit.plan.steps import Problem, Step

FOLDER = "swept-inputs"  # In the shared folder. It has the inputs that differ between points.
MOST_SOURCES = 1000
_OWN = {"outputs": (), "metrics": ("HPCKIT_POINT",)}  # What else is filled in.
_WHOLE_SOURCE = re.compile(r"(\$\w+|\$\{[^}]+\})(?=/|$)")


def with_patterns(step: Step) -> Step:
    swept = step.sweep.names if step.sweep else []
    fixed = {name: value for name, value in step.params.items() if name not in swept}
    outputs, metrics = params.patterns(step.outputs, fixed), params.patterns(step.metrics, fixed)
    if step.sweep and (used := params.references("\n".join([*outputs, *metrics]), swept)):
        # A run's record has its points, but not their defaults.
        defaults = {name: step.params[name] for name in used if name in step.params}
        chosen = tuple(point | {n: v for n, v in defaults.items() if n not in point} for point in step.sweep.chosen)
        step = replace(step, sweep=replace(step.sweep, chosen=chosen))
    expand = step.sweep.patterns if step.sweep else tuple
    return replace(step, outputs=expand(outputs), metrics=expand(metrics), output_templates=outputs)


def problems(written: Step) -> Iterator[Problem]:
    """Of a step whose patterns are still as they were written."""
    for key, templates in (("outputs", written.outputs), ("metrics", written.metrics)):
        for template in templates:
            rest = params.substituted(template, dict.fromkeys([*written.param_names, *_OWN[key]], ""))
            if unknown := re.search(r"(?<![\\$])\$\{?([A-Za-z_][\w.]*(?=\})|[A-Za-z_]\w*)", rest):
                fix = schema.did_you_mean(unknown[1], written.param_names, "$") or "only params are filled in"
                yield Problem(key, f"there is no param {unknown[1]}, so {template} is taken as it is", fix, True)
            for name in params.references(template, written.param_names):
                leads = _WHOLE_SOURCE.match(template) and template.startswith(
                    ("$" + params.spelling(name), "${" + name)
                )
                for value in written.values_of(name):
                    is_outside = ".." in value.split("/") or (leads and value.startswith(("/", "~", "$")))
                    if is_outside or not value.isprintable() or (leads and not value):
                        problem = f"with {name}={value!r}, {template} is no place inside the job's folder"
                        yield Problem(key, problem, "use another param there")
                        break


def inputs(
    written: Mapping[str, str], steps: Sequence[Step], request: Request, problems: Problems
) -> tuple[dict[str, str], list[Step]]:
    """The run's inputs with their params filled in, and the steps with those that each point has to itself."""
    found: dict[str, str] = {}
    own: dict[str, dict[str, tuple[str, ...]]] = {step.name: {} for step in steps}
    for name, template in written.items():
        try:
            sources, places = _sources(name, template, steps, request)
        except InputError as error:
            problems.add_error(request.where_input(name), f"inputs.{name}", error)
            continue
        found |= sources
        for step, of_points in places.items():
            own[step][name] = of_points
    return found, [replace(step, point_inputs=own[step.name]) if own[step.name] else step for step in steps]


def input_name(place: str) -> str:
    """What the job file calls the input that lies there."""
    return place.split("/")[1] if place.startswith(f"{FOLDER}/") and place.count("/") == 2 else place


def unswept_inputs(request: Request) -> dict[str, str]:
    """For what is no point of the job, such as a shell: the inputs that the top level's params settle."""
    tree = request.merged
    values = {name: found.value for name, found in (tree.get("params") or {}).items() if found}
    parts = param_checks.parts(tree).values()
    names = {*(name for part in parts for name in part.get("params") or {})}
    names |= {name for part in parts for name, _, _ in param_checks.swept(part)}
    written = {name: found.value for name, found in (tree.get("inputs") or {}).items() if found}
    used = {name: params.references(template, names) for name, template in written.items()}
    return {
        name: _source(template, {each: values[each] for each in used[name]}, request)
        for name, template in written.items()
        if values.keys() >= {*used[name]}
    }


def _sources(
    name: str, template: str, steps: Sequence[Step], request: Request
) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """The inputs that one stands for, and by step the one that each point gets."""
    if not (used := params.references(template, (each for step in steps for each in step.param_names))):
        return {name: template}, {}
    if not (takers := [step for step in steps if {*used} <= {*step.param_names}]):
        raise InputError(f"no step has all of {', '.join(used)}", "give them to one step")
    if any(step.sweep and step.sweep.size > MAX_POINTS for step in takers):
        return {}, {}  # It is refused for that.
    by_step = {step.name: _values(step, used) for step in takers}
    distinct = dict.fromkeys(values for each in by_step.values() for values in each)
    if len(distinct) > MOST_SOURCES:
        problem = f"stands for {len(distinct):,} inputs, and a run can have {MOST_SOURCES:,}"
        raise InputError(problem, "give the folder that holds them, and use the param in the command")
    sources = {values: _source(template, dict(zip(used, values, strict=True)), request) for values in distinct}
    if len(sources) == 1:
        return {name: next(iter(sources.values()))}, {}
    if plain := next((step.name for step in takers if not step.sweep), None):
        problem = f"differs within the run, and step {plain} has no sweep, and so no folder of its own for it"
        raise InputError(problem, f"give {used[0]} only to steps that have a sweep, or use an input for each value")
    if "/" in name:
        raise InputError("differs between points, which may share the folder that it is in", "use a name without /")
    if any(re.match(rf"(\.?/)?{re.escape(name)}(/|$)", each) for step in takers for each in step.outputs):
        problem = "differs between points, and so can't be under `outputs`: those with one value share it"
        raise InputError(problem, "write to another folder")
    places = {values: f"{FOLDER}/{name}/{_label(values)}" for values in sources}
    of_points = {step: tuple(places[values] for values in each) for step, each in by_step.items()}
    return {places[values]: source for values, source in sources.items()}, of_points


def _values(step: Step, names: Sequence[str]) -> list[tuple[str, ...]]:
    points = map(step.sweep.values, range(step.sweep.size)) if step.sweep else [{}]
    return [tuple(point.get(name, step.params.get(name, "")) for name in names) for point in points]


def _source(template: str, values: Mapping[str, str], request: Request) -> str:
    for name, value in values.items():
        if not value.strip() or value == params.NULL or not value.isprintable():
            raise InputError(f"{name} is {value!r}, which is no part of a path", "give it a value")
    head = _WHOLE_SOURCE.match(template)
    if not (head and params.references(head[0], values)):
        return _filled(template, values, template)
    # The param says where it lies, and so is read as an input would be.
    folder = schema.find(request.layers[0], "code.root")
    where = Where(request.source, None, folder.value if folder and isinstance(folder.value, str) else ".")
    text = params.substituted(head[0], values)
    _refuse_two_meanings(
        text, params.substituted(template, values), params.references(head[0], values)[0], where.folder, request
    )
    start = job.source(Scalar(text, where))
    return start + _filled(template[head.end() :], values, start)


def _refuse_two_meanings(value: str, path: str, name: str, folder: str, request: Request) -> None:
    """A param is text, and so can't remember that it stood in a base or a sheet in another folder."""
    for part in param_checks.parts(request.merged).values() if path.startswith(("./", "../")) else ():
        sweep, sheet = part.get("sweep") or {}, part.get("sweep_file")
        givers = [(part.get("params") or {}).get(name), sweep if isinstance(sweep, Value) else sweep.get(name)]
        files = [each.where.source for each in givers if each and each.where.line and repr(value) in repr(each.written)]
        files += [sheet.value.path] if sheet and sheet.value.lines and name in sheet.value.columns else []
        for file in map(Path, files):
            if (there := (file.parent / path).resolve()).exists() and there != Path(folder, path).resolve():
                problem = f"{path} counts from {folder}, but {file}, in which it stands, has such a file beside it"
                raise InputError(problem, "write it from the job file's folder, or as local:/ABSOLUTE/PATH")


def _filled(text: str, values: Mapping[str, str], source: str) -> str:
    """In a path on the cluster variables expand, but a value is text."""
    is_expanded = source.startswith(("/", "~", "$"))
    return params.substituted(text, values, lambda value: value.replace("$", "$$") if is_expanded else str(value))


def _label(values: Sequence[str]) -> str:
    """A file's name for these values, and for no others."""
    if all(re.fullmatch(r"[a-z0-9][a-z0-9_.+-]{0,39}", value) for value in values) and len(values) < 6:
        return ",".join(values)
    from hashlib import sha256

    readable = re.sub(r"[^\w.+-]+", "_", ",".join(values), flags=re.ASCII)[-40:].lstrip(".-")
    return f"{readable}@{sha256(ascii(tuple(map(str, values))).encode()).hexdigest()[:12]}"


def pinned(request: Request, before: Mapping[str, str], after: Mapping[str, str]) -> Request:
    """The request with its `run:` inputs pinned as in `after`. Their params stay, so that a rerun can change them."""
    written = request.merged["inputs"]
    keys = {}
    for place, source in after.items():
        name = place if written.get(place) else place.split("/")[1]
        template = written[name].value
        if template == before[place]:
            keys[name] = source
            continue
        run, old = _run(source), _run(before[place])
        if _run(template) == old:
            keys[name] = f"run:{run}{template.removeprefix(f'run:{old}')}"
        elif run != old:
            problem = f"{request.where_input(name)}: inputs.{name}: a param can name a run only by its id"
            raise InputError(problem, f"write {run} for {old}")
    return request.with_layer({"inputs": keys}) if keys else request


def _run(source: str) -> str:
    return source.removeprefix("run:").partition("/")[0]
