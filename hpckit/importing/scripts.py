"""Reads the batch scripts that a job names, so that the run keeps them as they are at this moment."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpckit import feedback
from hpckit.config import schema
from hpckit.config.batch_script import BatchScript
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.config.schema import Tree, Value, yaml_reader
from hpckit.errors import InputError
from hpckit.importing import body, conversion, named_scripts


def frozen(request: Request, *, again: bool = False) -> Request:
    """With each script's text and directives in its place. With `again`, also of those that were read before."""
    due = [found for found in named_scripts(request) if again or not found.value.text]

    def read(found: Value) -> Value:
        if found not in due:
            return found
        return _read(_moved_with_code(found, request), request.profile).frozen(found.where)

    return replace(request, layers=tuple(_with_scripts(layer, read) for layer in request.layers))


def warn_of_changes(request: Request) -> None:
    """Of a stored job. Its scripts may be on another machine."""
    for found in named_scripts(request):
        with suppress(InputError, OSError):
            if _has_changed(found):
                feedback.warn(f"{found.value.source} has changed, but runs as it was submitted; --fresh-code reads it")


def changed(request: Request) -> list[str]:
    """The paths of a stored job's scripts that now have another text."""
    return [found.value.source for found in named_scripts(request) if _has_changed(found)]


def _has_changed(found: Value) -> bool:
    return bool(found.value.text) and _text(found) != found.value.text


def as_paths(layer: Tree) -> Tree:
    """For comparing what two job files say, whether or not their scripts have been read."""
    return _with_scripts(layer, lambda found: found._replace(written=found.value.path))


def as_texts(layer: Tree) -> Tree:
    """For showing how two jobs differ. A script may lie outside their code."""
    return _with_scripts(
        layer, lambda found: found._replace(written={"path": found.value.path, "text": found.value.text})
    )


def schedulers(request: Request) -> Iterator[str]:
    """Those whose directives the job's scripts have."""
    for found in named_scripts(request):
        yield from conversion.schedulers_of(_text(found))


def _with_scripts(layer: Tree, change: Callable[[Value], Value]) -> Tree:
    changed: Tree = {"script": change(layer["script"])} if layer.get("script") else {}
    if steps := layer.get("steps"):
        changed["steps"] = {name: step and _with_scripts(step, change) for name, step in steps.items()}
    return layer | changed


def _moved_with_code(found: Value, request: Request) -> Value:
    """A script that was shipped comes from the folder that is shipped now, which may be a second checkout."""
    roots = [root.value for layer in request.layers if (root := schema.find(layer, "code.root"))]
    path = Path(found.value.path)
    if not (found.value.text and roots and isinstance(roots[-1], str)) or path.is_relative_to(roots[-1]):
        return found
    for root in reversed(roots):
        moved = isinstance(root, str) and path.is_relative_to(root) and Path(roots[-1], path.relative_to(root))
        if moved and moved.is_file():
            return found._replace(value=BatchScript(str(moved)))
    return found


def _read(found: Value, profile: Profile) -> BatchScript:
    text, path = _text(found), Path(found.value.source)
    script = BatchScript(found.value.path, text, scheduler=next(iter(conversion.schedulers_of(text, profile)), ""))
    if script.scheduler != profile.scheduler and _has_launcher(path, profile):
        return replace(script, keys=conversion.convert(path, profile).document(path.parent))
    parts = conversion.read_directives(path, profile)
    body.check(parts.body, parts.draft, is_shell=script.is_shell)
    del parts.draft.values["command"]
    conversion.drop_unsupported(parts)
    if script.scheduler and not text.startswith("#!"):
        parts.draft.warn(1, "there is no #! line, so it runs in bash unless the job names its `shell`", "add one")
    if script.scheduler and b"\r\n" in path.read_bytes():
        parts.draft.warn(
            None, "has DOS line ends, and runs with Unix ones", "save it with those for the scheduler itself"
        )
    title = parts.draft.values.get("name", "")
    if not title and parts.importer.names_job_after_file and parts.scheduler == profile.scheduler:
        title = re.sub(r"[^\w .+@=,-]", "_", script.name)[:100].strip()
    return replace(script, title=title, prelude=tuple(parts.prelude), keys=parts.draft.document(path.parent))


def _has_launcher(path: Path, profile: Profile) -> bool:
    """Whether all that the script runs is its scheduler's launcher, for which this cluster's can stand in."""
    with feedback.Context(feedback.Muted()):
        return "launcher" in conversion.convert(path, profile).values


def _text(found: Value) -> str:
    path = Path(found.value.source)
    if not path.is_file():
        raise InputError(
            f"{found.where}: script: there is no file {path} on this machine",
            "the path starts from the job file; a script that is only on the cluster has to be read here, so copy it"
            " with `hpckit sync`, or run hpckit on the login node",
        )
    text = yaml_reader.read_text(path)
    raw = path.read_bytes()
    if b"\n" in raw and b"\0" not in raw:  # Then a lone carriage return is no line's end.
        text = raw.decode("utf-8-sig").replace("\r\n", "\n")
    if "\0" in text:
        raise InputError(f"{path}: holds a NUL byte", "is this the file that you meant?")
    return text
