"""Build the two training environments from the lock file, once, for the tests that need them.

`python -m tests.stacks` builds both in advance. Horovod compiles for several minutes.
"""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STACKS = ("horovod", "mpi4py")
# Horovod's TensorFlow stops at Python 3.11, and the test cluster's user can't read a Python in someone's home.
SYSTEM_PYTHON = "/usr/bin/python3"
# Keeps Open MPI on loopback, and lets it run as root and on fewer cores than ranks.
LOOPBACK_MPI = {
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
    """Return the folder of the stack's venv, first building it if the lock file's pins for it have changed."""
    cache = Path(os.environ.get("HPCKIT_TEST_CACHE") or "/var/tmp/hpckit-test-cache")
    if not cache.exists():
        cache.mkdir(parents=True, exist_ok=True)
        cache.chmod(0o755)
    folder = cache / f"stack-{stack}"
    stamp = folder / "pins.sha256"
    pins = _pins(stack)
    with (cache / f"stack-{stack}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != pins:
            # Compiled here because the cluster's user can't write .pyc files, and would pay at every start.
            _uv("sync", stack, "--no-install-project", "--compile-bytecode", environment=folder)
            subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
            stamp.write_text(pins)
    return folder


def missing_tools():
    """Name the programs that this machine lacks for building the stacks and running two ranks."""
    return [tool for tool in ("uv", "mpirun", "mpicxx", "cmake", SYSTEM_PYTHON) if not shutil.which(tool)]


def _pins(stack):
    pins = _uv("export", stack, "--no-emit-project", "--no-header", "--no-annotate", "--no-hashes")
    return hashlib.sha256(pins.encode()).hexdigest()


def _uv(verb, stack, *flags, environment=""):
    done = subprocess.run(
        ["uv", verb, "--locked", "--no-dev", "--extra", stack, "--python", SYSTEM_PYTHON, *flags],
        cwd=ROOT,
        env={**os.environ, "UV_PROJECT_ENVIRONMENT": str(environment)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"uv {verb} failed for the {stack} stack:\n{done.stderr[-4000:]}")
    return done.stdout


if __name__ == "__main__":
    for name in sys.argv[1:] or STACKS:
        print(venv(name))
