"""Finds the ways by which a job on this very machine would import the project's own files, and not its frozen copy."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hpckit import registry
from hpckit.plan.steps import Plan, Step


def warnings(plan: Plan, root: Path) -> dict[str, str]:
    """By folder. A job that is never queued starts before anything can be edited."""
    if plan.profile.route or not registry.get(plan.profile.scheduler).directive_prefix:
        return {}
    return {
        folder: f"{how} leads to {root / folder}, so the job imports those files with any later edits"
        f"\n  add --set 'environment.variables.PYTHONPATH=$HPCKIT_SHARED_DIR/{folder}:$PYTHONPATH'"
        for step in plan.steps
        for folder, how in _folders(step, root.resolve())
    }


def _folders(step: Step, root: Path) -> Iterator[tuple[str, str]]:
    environment = step.environment
    if environment.container or "PYTHONPATH" in repr([environment.variables, environment.setup, step.text]):
        return
    found = [(Path(entry), "PYTHONPATH") for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    activated = re.search(r"""["']?([^\s"']+)/bin/activate\b""", "\n".join([*environment.setup, step.text]))
    prefix = (
        (activated and activated[1])
        or environment.venv
        or os.environ.get("VIRTUAL_ENV")
        or os.environ.get("CONDA_PREFIX")
    )
    if prefix and not (environment.is_built or environment.conda):
        found += [
            (folder, "an editable install") for folder in _editable(Path(os.path.expandvars(prefix)).expanduser())
        ]
    # Python looks beside the script first, and with -m in the folder that it starts in.
    starts_below = re.search(r"\w/[\w.-]+\.py\b", step.text)
    for folder, how in ((folder.resolve(), how) for folder, how in found if folder.is_absolute()):
        if folder.is_relative_to(root) and (folder != root or starts_below):
            yield folder.relative_to(root).as_posix(), how


def _editable(prefix: Path) -> Iterator[Path]:
    for file in prefix.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError):
            if (origin := json.loads(file.read_bytes()))["dir_info"]["editable"]:
                project = Path(unquote(urlsplit(origin["url"]).path))
                yield project / "src" if (project / "src").is_dir() else project
