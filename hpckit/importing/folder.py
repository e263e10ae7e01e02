"""Guesses a first job file from what a project's folder holds. Files are read, never run or imported."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpckit import shell
from hpckit.config.writing import Noted

_PLACES = ("", "scripts/", "src/", "jobs/", "slurm/")
_LIKELY_NAMES = ("train", "main", "run")
_NOT_PROGRAMS = re.compile(r"setup|conftest|noxfile|test_.*|_.*|\..*")
_RUNNERS = {".py": "python", ".R": "Rscript", ".jl": "julia", ".sh": "bash"}
_GPU_LIBRARIES = {"torch", "tensorflow", "keras", "jax", "cupy", "lightning", "pytorch_lightning", "transformers"}
_MOST_FILES = 200  # Of one kind in one place. A folder may hold a million.


def batch_scripts(folder: Path) -> list[Path]:
    candidates = _files(folder, (".sh", ".sbatch", ".slurm", ".job", ".lsf", ".bsub"))
    return [path for path in candidates if re.search(r"^#(SBATCH|BSUB)", _text(path), re.MULTILINE)]


def job_keys(folder: Path) -> dict[str, Any]:
    program = _program(folder)
    source = _text(program) if program else ""
    libraries = set(re.findall(r"^[ \t]*(?:import|from) +(\w+)", source, re.MULTILINE))
    on_gpus = sorted(libraries & _GPU_LIBRARIES)
    launcher = _launcher(libraries, source)
    resources: dict[str, Any] = {
        "gpus": Noted(1, f"The program uses {on_gpus[0]}.") if on_gpus else Noted(None, "1"),
        "tasks": 2 if launcher == "mpi" and not on_gpus else None,
        "cpus_per_task": 4 if on_gpus else 1,
        "memory": "16G" if on_gpus else "2G",
        "time": "1h",
    }
    keys = {
        "name": re.sub(r"[^\w.+-]", "_", folder.name)[:100] or "job",
        "command": _command(program, folder),
        "params": Noted(None, '{lr: 0.1}  # The command sees "$lr".'),
        "launcher": launcher,
        "resources": {name: value for name, value in resources.items() if value},
        "environment": _environment(folder, libraries),
        "inputs": Noted(None, "{data: ./data}  # Uploaded once, not with the code.")
        if (folder / "data").is_dir()
        else None,
    }
    return {name: value for name, value in keys.items() if value}


def _command(program: Path | None, folder: Path) -> Any:
    if not program:
        return Noted('echo "Hello from $(hostname)"', "No program was found here. Put yours in.")
    path = program.relative_to(folder).as_posix()
    return f'{_RUNNERS[program.suffix]} {shell.quote("./" * path.startswith("-") + path)} "$@"'


def _program(folder: Path) -> Path | None:
    def rank(path: Path) -> tuple[object, ...]:
        likely = next((n for n, name in enumerate(_LIKELY_NAMES) if path.stem.startswith(name)), len(_LIKELY_NAMES))
        return path.suffix == ".sh", likely, "__main__" not in _text(path), len(path.parts), len(path.stem)

    queued = batch_scripts(folder)
    found = [path for path in _files(folder, tuple(_RUNNERS)) if not _NOT_PROGRAMS.fullmatch(path.stem)]
    return min((path for path in found if path not in queued), key=rank, default=None)


def _launcher(libraries: set[str], source: str) -> str | None:
    if "horovod" in libraries:
        return "horovod"
    if "mpi4py" in libraries:
        return "mpi"
    return "torchrun" if "init_process_group" in source else None


def _environment(folder: Path, libraries: set[str]) -> dict[str, Any]:
    keys: dict[str, Any] = {"modules": Noted(None, "[python, cuda]  # The profile knows the site's names.")}
    conda = re.search(r"^name: *[\"']?([\w.-]+)", _text(folder / "environment.yml"), re.MULTILINE)
    if conda:
        keys["conda"] = Noted(conda[1], "Create it on the cluster first, from environment.yml.")
    elif (folder / "requirements.txt").is_file():
        keys["install"] = Noted("requirements.txt", "Built once on the cluster. Or name your own `venv`.")
    elif re.search(r"^\[project\]", _text(folder / "pyproject.toml"), re.MULTILINE) or (folder / "setup.py").is_file():
        keys["install"] = Noted({"project": "."}, "Built once on the cluster. Or name your own `venv`.")
    else:
        keys["venv"] = Noted(None, "~/venvs/ml")
    if "wandb" in libraries:
        keys["secrets"] = Noted(None, "[WANDB_API_KEY]")
    return keys


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = (sorted(folder.glob(f"{place}*{suffix}"))[:_MOST_FILES] for place in _PLACES for suffix in suffixes)
    return [path for paths in found for path in paths if path.is_file() and path.name.isprintable()]


def _text(path: Path) -> str:
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1 << 18)
    return ""
