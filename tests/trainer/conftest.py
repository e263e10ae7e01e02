import csv
import fcntl
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import stacks


@dataclass
class Trained:
    """What one process of `run_in_turn` left behind."""

    folder: Path
    status: int
    errors: str

    def record(self, name, rank=0):
        path = self.folder / f"{name}.{rank}.json"
        assert path.exists(), self.errors
        return json.loads(path.read_text())

    def metrics(self, job_id):
        return json.loads((self.folder / job_id / "metrics.json").read_text())

    def column(self, job_id, name):
        with (self.folder / job_id / "history.csv").open() as table:
            return [float(row[name]) for row in csv.DictReader(table)]


@pytest.fixture(scope="session")
def training_tools():
    if missing := stacks.missing_tools():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"real training needs {', '.join(missing)}")


@pytest.fixture(scope="session")
def train(training_tools, tmp_path_factory):
    """Run the commands that `make_plan(folder)` returns, once, however many of pytest's workers ask."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def run(make_plan, stack, ranks=1):
        folder = base / f"{make_plan.__name__}-{stack}-{ranks}"
        folder.mkdir(exist_ok=True)
        ending = folder / "ending.json"
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not ending.exists():
                (folder / "plan.json").write_text(json.dumps(make_plan(folder), default=str))
                threads = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
                done = subprocess.run(
                    [*stacks.python(stack, ranks), "-m", "tests.trainer.run_in_turn", folder / "plan.json"],
                    cwd=stacks.ROOT,
                    env={**os.environ, **stacks.LOOPBACK_MPI, **threads, "MPIEXEC_TIMEOUT": "500"},
                    capture_output=True,
                    text=True,
                )
                ending.write_text(json.dumps([done.returncode, done.stderr]))
        return Trained(folder, *json.loads(ending.read_text()))

    return run
