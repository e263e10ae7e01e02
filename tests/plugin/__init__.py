"""A scheduler that hpckit doesn't know, and the package that teaches it. docs/schedulers.md follows this example."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.services import require

HERE = Path(__file__).parent


def install(folder):
    """Install both into an empty folder. Gives a profile, and the variables with which hpckit finds them."""
    require(shutil.which("uv"), "uv is not installed")
    source = shutil.copytree(HERE, folder / "source", ignore=shutil.ignore_patterns("__pycache__"))
    command = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target", folder / "packages", source]
    subprocess.run(command, check=True)
    (folder / "spool").write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", str(HERE / "spool.py")])} "$@"\n'
    )
    (folder / "spool").chmod(0o755)
    (folder / "toy.yaml").write_text("scheduler: spool\nspool: {at_once: 4}\n")
    return folder / "toy.yaml", {"PYTHONPATH": str(folder / "packages"), "SPOOL_DIR": str(folder)}
