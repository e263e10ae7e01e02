"""Makes one pipeline of scripts that were submitted in turn. They stay as they are."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpckit.config.profile import Profile
from hpckit.errors import InputError
from hpckit.importing import DATA_SUFFIXES, body, conversion, start_folder

MOST_SCRIPTS = 100
HINTS = """\
# Each step starts once the one before has completed. With `needs_end` for `needs`, it also starts after a failure.
# The steps share a frozen copy of the project. To work in its folder on the cluster, and ship nothing, write
# `chdir: ~/project`, or on the login node that folder's path from this file, and no `code`.
"""


def convert(paths: Sequence[Path], folder: Path, profile: Profile | None) -> dict[str, Any]:
    """The keys of a job file that lies in `folder`."""
    if len(paths) > MOST_SCRIPTS:
        raise InputError(f"{len(paths)} scripts are more than the {MOST_SCRIPTS} of one pipeline", "make several")
    steps: dict[str, dict[str, Any]] = {}
    for path in paths:
        if path.suffix.lower() in DATA_SUFFIXES:
            raise InputError(f"{path}: only batch scripts can be the steps of a pipeline", "import it alone")
        parts = conversion.read_directives(path, profile)
        body.check(parts.body, parts.draft, is_shell=False)
        needs = {"needs": next(reversed(steps))} if steps else {}
        steps[_step_name(path, steps)] = {"script": _relative(path.absolute(), folder), **needs}
    starts = list(map(start_folder, paths))
    start = _relative(Path.cwd() if Path.cwd() in starts else starts[0], folder)
    return ({} if start == "." else {"code": start}) | {"steps": steps}


def _step_name(path: Path, taken: dict[str, Any]) -> str:
    """02_align.sh gives align."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", path.stem) if not unicodedata.combining(letter))
    stem = re.sub(r"[^\w-]", "_", plain, flags=re.ASCII)
    name = (re.sub(r"^[\d_-]+", "", stem) or f"step{stem}")[:35]
    return next(each for each in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 2))) if each not in taken)


def _relative(path: Path, folder: Path) -> str:
    text = Path(os.path.relpath(path, folder)).as_posix()
    return f"./{text}" if text.startswith("~") or text.lower() in ("true", "false", "no", "off", "null") else text
