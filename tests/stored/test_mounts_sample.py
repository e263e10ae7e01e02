"""mounts-1.tar.gz is a home folder whose index has a failed Determined run, with mounts of its own and two unset."""

import subprocess
from pathlib import Path

import pytest

from hpckit.backends.determined.paths import Site
from hpckit.backends.determined.request import task_config
from hpckit.runs import index, stored_job

pytestmark = pytest.mark.offline


def test_a_stored_run_keeps_its_mounts(own_settings, monkeypatch):
    sample = Path(__file__).with_name("mounts-1.tar.gz")
    subprocess.run(["tar", "-xzf", sample, "--no-same-owner", "-C", own_settings], check=True)
    monkeypatch.setenv("DET_USER", "alice")
    (record,) = index.runs()
    plan = stored_job.plan(record)
    _, *mounts = task_config(plan, plan.steps[0], Site(plan.profile))["bind_mounts"]
    assert [(Path(each["host_path"]).name, each["container_path"], "read_only" in each) for each in mounts] == [
        ("shelf", "/run/shelf", True),
        ("own", "/run/determined/workdir/ref.v1", False),
        ("own", "/run/own", True),
    ]
