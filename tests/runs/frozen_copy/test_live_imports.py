import json

import pytest

from hpckit.runs.frozen_copy import live_imports
from tests.plans import plan


@pytest.mark.parametrize(
    ("job", "layout", "found"),
    [
        ("command: python train.py", "src", ["src"]),
        ("command: python train.py", "flat", []),
        ("command: python tools/train.py", "flat", ["."]),
        ("command: PYTHONPATH=src python train.py", "src", []),
        ("command: python train.py\nenvironment: {install: [numpy]}", "src", []),
    ],
)
def test_an_editable_install_that_leads_past_the_frozen_copy_is_named(tmp_path, monkeypatch, job, layout, found):
    (root := tmp_path / "my project").joinpath(layout).mkdir(parents=True)
    (record := tmp_path / "venv/lib/python3.12/site-packages/pkg-1.dist-info").mkdir(parents=True)
    (record / "direct_url.json").write_text(json.dumps({"url": root.as_uri(), "dir_info": {"editable": True}}))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.setenv("PYTHONPATH", "relative:/elsewhere")
    assert list(live_imports.warnings(plan(job), root)) == found
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    activating = job.replace("command: ", f"command: . {tmp_path}/venv/bin/activate; ")
    assert list(live_imports.warnings(plan(activating), root)) == found
    monkeypatch.setenv("PYTHONPATH", f"{root}/lib")
    assert ("lib" in live_imports.warnings(plan(job), root)) == ("PYTHONPATH" not in job)
    assert not live_imports.warnings(plan(job, "scheduler: slurm\nssh: {host: far}"), root)
