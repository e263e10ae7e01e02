"""The large environments that tests need: the two training stacks, from the lock file, and some from conda-forge.

Each is built once. `python -m tests.stacks [NAME]...` does that in advance. Horovod compiles for several minutes.
"""

import fcntl
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from testcluster.determined import server
from testcluster.unpacked import CACHE, make_cache

ROOT = Path(__file__).resolve().parent.parent
STACKS = ("horovod", "mpi4py")
# Horovod's TensorFlow stops at Python 3.11, and the test cluster's user can't read a Python in someone's home.
SYSTEM_PYTHON = "/usr/bin/python3"
CONDA_PACKAGES = ("python=3.11", "conda", "pytorch-cpu", "numpy", "apptainer")
OPEN_MPI_5_PACKAGES = ("python=3.11", "openmpi>=5.0.10", "mpi4py")
DET_PACKAGES = (f"determined=={server.VERSION}", "setuptools<80")
_STAMP = "pins.sha256"
# As it was before a test got a home of its own, which has none of the installers' settings or caches.
ENVIRONMENT = dict(os.environ)
# Keeps Open MPI on loopback, and lets it run as root and on fewer cores than ranks.
LOOPBACK_MPI = {
    "HWLOC_COMPONENTS": "-gl",  # It would probe ports 6000 to 6009 for X servers.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}


def python(stack, ranks=1):
    """The argv that starts the stack's Python on this machine. Several ranks need `LOOPBACK_MPI`."""
    launcher = ["mpirun", "-np", str(ranks)] if ranks > 1 else []
    return [*launcher, str(venv(stack) / "bin" / "python")]


@functools.cache
def venv(stack):
    """The folder of the stack's venv."""
    # Compiled here because the cluster's user can't write .pyc files, and would pay at every start.
    flags = "--no-install-project", "--compile-bytecode"
    pins = _uv("export", stack, "--no-emit-project", "--no-header", "--no-annotate", "--no-hashes")
    return _cached(stack, pins, lambda folder: _uv("sync", stack, *flags, environment=folder))


@functools.cache
def conda():
    """The folder of a conda installation that has PyTorch and Apptainer too."""
    return _from_conda_forge("conda", CONDA_PACKAGES)


@functools.cache
def open_mpi_5():
    """The folder of a current Open MPI, with a Python whose mpi4py uses it. Debian's is version 4."""
    return _from_conda_forge("openmpi5", OPEN_MPI_5_PACKAGES)


def det():
    """The real Determined client, in a venv of its own: its pins would hold back the project's other dependencies."""

    def create(folder):
        _run(["uv", "venv", "--allow-existing", f"--python={SYSTEM_PYTHON}", folder])
        _run(["uv", "--directory", folder, "pip", "install", "--compile-bytecode", f"--python={folder}", *DET_PACKAGES])

    return _cached("det", " ".join(DET_PACKAGES), create)


def oldest_paramiko():
    """A folder for PYTHONPATH, with the oldest Paramiko and Fabric that pyproject.toml allows."""
    floors = re.findall(r'"(paramiko|fabric)>=([\d.]+)', (ROOT / "pyproject.toml").read_text())
    pins = [f"{name}=={version}" for name, version in floors]

    def create(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        options = ["--no-deps", "--compile-bytecode", f"--python={sys.executable}", f"--target={folder}"]
        _run(["uv", "--directory", folder, "pip", "install", *options, *pins])

    return _cached("paramiko", " ".join(pins), create)


def is_built(name):
    """Building takes the network, which the offline tests don't have."""
    return (CACHE / f"stack-{name}" / _STAMP).exists()


def interpreter(version):
    """A Python of this version that the cluster's user can run."""
    return _from_conda_forge(f"python{version.replace('.', '')}", [f"python={version}"]) / "bin/python"


def _from_conda_forge(name, packages):
    def create(folder):
        shutil.rmtree(folder, ignore_errors=True)
        place = ["--root-prefix", folder.with_name("mamba"), "--prefix", folder]
        _run(["micromamba", "create", "-y", *place, "--override-channels", "-c", "conda-forge", *packages])

    return _cached(name, " ".join(packages), create)


def missing_tools():
    """Name the programs that this machine lacks for building the stacks and running two ranks."""
    return [tool for tool in ("uv", "mpirun", "mpicxx", "cmake", SYSTEM_PYTHON) if not shutil.which(tool)]


def _cached(name, recipe, build):
    make_cache()
    folder, digest = CACHE / f"stack-{name}", hashlib.sha256(recipe.encode()).hexdigest()
    stamp = folder / _STAMP
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != digest:
            build(folder)
            _run(["chmod", "-R", "a+rX", folder])
            stamp.write_text(digest)
    return folder


def _uv(verb, stack, *flags, environment=""):
    choice = ["--no-dev", "--extra", stack] if stack in STACKS else ["--only-group", stack]
    command = ["uv", verb, "--locked", *choice, "--python", SYSTEM_PYTHON, *flags]
    return _run(command, UV_PROJECT_ENVIRONMENT=str(environment))


def _run(command, **variables):
    done = subprocess.run(command, cwd=ROOT, env=ENVIRONMENT | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def _build(name):
    """Whether it worked. One that can't be built here is no reason to leave out the others."""
    try:
        if name in STACKS and (lacking := missing_tools()):
            raise RuntimeError(f"this machine lacks {', '.join(lacking)}")
        builders = {"conda": conda, "openmpi5": open_mpi_5, "det": det, "paramiko": oldest_paramiko}
        print(builders.get(name, functools.partial(venv, name))())
    except (OSError, RuntimeError) as error:
        print(f"can't build the environment {name}: {error}", file=sys.stderr)
        return False
    return True


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:  # The others download while Horovod compiles.
        built = list(
            pool.map(_build, sys.argv[1:] or (*STACKS, "conda", "openmpi5", "live", "hydra-job", "google", "det"))
        )
    sys.exit(not all(built))
