"""What is wrong with the names of a job's params, or with a flag that is meant for one."""

import re
from collections.abc import Iterator, Sequence

from hpckit.config import params, schema
from hpckit.config.job import OVERRIDES
from hpckit.config.schema import Problems, Tree, Value
from hpckit.config.schema.yaml_reader import Where
from hpckit.config.variables import param_name
from hpckit.errors import InputError


def parts(tree: Tree) -> dict[str, Tree]:
    """A job's top level and its steps, each by what its keys start with."""
    return {"": tree} | {f"steps.{name}.": step for name, step in (tree.get("steps") or {}).items() if step}


def swept(part: Tree) -> Iterator[tuple[str, str, Where]]:
    """Each swept name, with the key that gives it."""
    sweep, sheet = part.get("sweep"), part.get("sweep_file")
    if isinstance(sweep, Value):
        yield from ((name, "sweep", sweep.where) for name in {name: None for point in sweep.value for name in point})
    else:
        yield from ((name, f"sweep.{name}", axis.where) for name, axis in (sweep or {}).items() if axis)
    if sheet:
        yield from ((name, "sweep_file", sheet.where) for name in sheet.value.columns)


def check_variables(trees: Sequence[Tree], problems: Problems) -> None:
    """Without `params_as` a param is only a variable, which takes one value and a name that the job can use."""
    every = [each for tree in trees for each in parts(tree).items()]
    if any("params_as" in part for _, part in every):
        return
    for prefix, part in every:
        own = [(name, f"params.{name}", value.where) for name, value in (part.get("params") or {}).items() if value]
        for key, found in _lists(part):
            fix: str | None = "set params_as, or quote it; values to try in turn go under `sweep`"
            problems.add(found.where, prefix + key, "expected one value, not a list", fix)
        for name, key, where in (*own, *swept(part)):
            try:
                param_name(name)
            except InputError as error:
                if not (params.variable(name) and _is_used(name, [part for _, part in every])):
                    fix = f"{error.fix}, or set params_as" if params.variable(name) else error.fix
                    lead = "" if key.endswith(f".{name}") or name.isidentifier() else f"{name} "
                    problems.add(where, prefix + key, lead + error.problem, fix)


def _lists(part: Tree) -> Iterator[tuple[str, Value]]:
    given = {f"params.{name}": (found, [found.value]) for name, found in (part.get("params") or {}).items() if found}
    if isinstance(sweep := part.get("sweep") or {}, Value):
        given["sweep"] = sweep, [value for point in sweep.value for value in point.values()]
    else:
        given |= {f"sweep.{name}": (axis, axis.value) for name, axis in sweep.items() if axis}
    for key, (found, values) in given.items():
        if any(isinstance(value, params.ListText) for value in values):
            yield key, found


def _is_used(name: str, every: Sequence[Tree]) -> bool:
    text = repr([schema.dump(part.get(key)) for part in every for key in ("command", "environment", "inputs")])
    return bool(re.search(rf"\$\{{?{params.spelling(name)}\b", text))


def meant_key(key: str, declared: Tree) -> str | None:
    """For `--set lr=0.1`: the key of the param that it names, if it is no key of a job."""
    step = re.match(r"steps\.[^.]+\.", key)
    scope = step[0] if step else ""
    typed = key.removeprefix(scope)
    if OVERRIDES.child(typed.partition(".")[0]):
        return None
    keys: dict[str, str] = {}
    every = {prefix: part for prefix, part in parts(declared).items() if not scope or prefix in ("", scope)}
    for part in every.values():
        keys |= {name: f"{scope}params.{name}" for name in part.get("params") or {}}
    for prefix, part in every.items():
        keys |= {name: f"{scope or prefix}{given}" for name, given, _ in swept(part)}
    close = (name for name in keys if params.spelling(typed) in map(params.spelling, (name, name.rpartition(".")[2])))
    return keys.get(typed) or keys.get(next(close, ""))


def takes_list(key: str, declared: Tree) -> bool:
    """Whether `[a, b]` is a list for this flag. For a param that is text, it stays as it was typed."""
    if not (match := re.fullmatch(r"(?:steps\.[^.]+\.)?params\.(.+)", key)):
        return False
    every = parts(declared).values()
    given = [found.value for part in every if (found := (part.get("params") or {}).get(match[1]))]
    if any(isinstance(value, params.ListText) for value in given):
        return True
    return any(part.get("params_as") for part in every) and not any(value.startswith("[") for value in given)
