"""Follows a job file's `extends`."""

from collections.abc import Sequence
from pathlib import Path

from hpckit.config import layers, param_checks, schema
from hpckit.config.batch_script import shown
from hpckit.config.job import JOB_FILE
from hpckit.config.schema import Problems, Tree, yaml_reader
from hpckit.config.schema.yaml_reader import Where
from hpckit.errors import InputError

MOST_FILES = 20


def chain(tree: Tree, problems: Problems) -> list[Tree]:
    """A job file and those that it extends, the weakest first."""
    trees = [tree]
    seen = [Path(named.where.source)] if (named := tree.get("extends")) and named.where.line else []
    while named := trees[0].get("extends"):
        path = Path(shown(named.value))
        try:
            if not path.is_file():
                raise InputError(f"there is no file {path}", "give its path from the folder of the file that names it")
            if any(each.exists() and path.samefile(each) for each in seen):
                circle = " extends ".join(map(str, [*seen, path]))
                raise InputError(f"the files form a cycle: {circle}", "remove one of the `extends` lines")
            if len(trees) == MOST_FILES:
                raise InputError(f"more than {MOST_FILES} files extend each other", "merge some of them")
            trees.insert(0, schema.read(JOB_FILE, yaml_reader.read(path), problems))
        except InputError as error:
            problems.add_error(named.where, "extends", error)
            break
        except OSError as error:
            problems.add(named.where, "extends", f"{path}: {error.strerror}")
            break
        seen.append(path)
    return trees


def check_params(files: Sequence[Tree], problems: Problems) -> None:
    """A base's axis would beat a later file's param, which is only a default."""
    for number, file in enumerate(files[1:], 1):
        earlier, whole = (param_checks.parts(layers.stack(each)) for each in (files[:number], files))
        for prefix, part in param_checks.parts(file).items():
            axes = _always_swept(earlier.get(prefix, {}))
            for name, _, where in param_checks.swept(whole.get(prefix, {})):
                if (name, where) in axes and (param := (part.get("params") or {}).get(name)):
                    problem, fix = f"the sweep at {where} sets it", f"add `{axes[name, where]}` to fix its value"
                    problems.add(param.where, f"{prefix}params.{name}", problem, fix)


def _always_swept(part: Tree) -> dict[tuple[str, Where], str]:
    """The names that no point leaves to their default, each with what unsets it."""
    found = {}
    for name, key, where in param_checks.swept(part):
        if key.startswith("sweep."):
            found[name, where] = f"sweep: {{{name}: null}}"
        elif all(name in point for point in (part[key].value.points if key == "sweep_file" else part[key].value)):
            found[name, where] = f"{key}: null"
    return found
