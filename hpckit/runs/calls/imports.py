"""Finds out where the cluster is to import a call's modules from, and refuses those that won't get there."""

import os
import sys
import sysconfig
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from hpckit import feedback
from hpckit.errors import InputError
from hpckit.runs.calls import script


class Imports(NamedTuple):
    """Paths count from the folder that the job starts in."""

    paths: list[str]  # For sys.path.
    script: str = ""  # `__main__`, if the call needs it.
    module: str = ""  # Its name, if it was started with -m.


def locate(modules: Iterable[str], root: Path | None, shipped: Collection[str] | None) -> Imports:
    """`root` is this machine's counterpart of the job's folder. `shipped` is None for a job that works in place."""
    folders = [Path(entry).absolute() for entry in sys.path]
    paths = [path for folder in folders if not _is_installed(folder) and (path := _below(folder, root, shipped))]
    found = Imports(paths)
    for name in sorted(modules):
        main = script.running() if name == "__main__" else None
        if not (written := main.path if main else own_file(name)):
            continue
        if not (path := _below(file := written.absolute(), root, shipped)):
            _complain(name, file, root)
            continue
        spec = getattr(sys.modules[name], "__spec__", None)
        full_name = spec.name if spec and spec.name != "__main__" else ""
        depth = full_name.count(".") + (file.stem == "__init__")
        # An editable install may have found it without sys.path.
        paths += [str(parents[depth])] if depth < len(parents := Path(path).parents) else []
        found = found._replace(script=path, module=full_name) if main else found
    return found._replace(paths=[Path(path).as_posix() for path in dict.fromkeys(paths)])


def warn_of_changed_modules(from_script: Collection[str]) -> None:
    """Those of the user's own, which the job imports afresh."""
    main = script.running()
    for change, name in main.changed_modules(from_script) if main else ():
        if own_file(name):
            feedback.warn(
                f"{change}, but the job imports {name} afresh\n  if the call needs that, pass it as an argument"
            )


def own_file(module: str) -> Path | None:
    """If it is the user's own, and not the script."""
    file = getattr(sys.modules.get(module), "__file__", None)
    is_own = file and not _is_installed(Path(file)) and module.partition(".")[0] not in ("hpckit", "__main__")
    return Path(file) if file and is_own else None


def _is_installed(path: Path) -> bool:
    in_library = path.is_relative_to(sysconfig.get_path("stdlib"))
    return in_library or bool({"site-packages", "dist-packages"} & set(path.parts))


def _below(path: Path, root: Path | None, shipped: Collection[str] | None) -> str:
    for each, top in ((Path(os.path.normpath(path)), root), (path.resolve(), root.resolve())) if root else ():
        if each.is_relative_to(top):
            name = each.relative_to(top).as_posix()
            if shipped is None or name == "." or name in shipped:
                return name
    return ""


def _complain(name: str, file: Path, root: Path | None) -> None:
    if root and _below(file, root, None):
        raise InputError(f"the call needs {file}, which is ignored or excluded", "name it under code.include")
    where = f"is not in the job's folder, {root}" if root else "isn't shipped"
    fix = "give `code` a folder that holds it"
    if name == "__main__":
        raise InputError(f"the call needs {file}, which {where}", fix)
    feedback.warn(f"{file} {where}, so the job imports whatever {name} its environment has\n  or {fix}")
