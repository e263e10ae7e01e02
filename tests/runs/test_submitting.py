from contextlib import suppress

import pytest

import hpckit
from hpckit import backends
from hpckit.config import clusters
from hpckit.errors import UnreachableError
from hpckit.runs import index
from hpckit.runs.run import selection_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), UnreachableError("the reply was lost")], ids=repr)
def test_an_interrupted_resume_keeps_its_labels_and_changes_no_earlier_record(tmp_path, monkeypatch, fault):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.txt").write_text("bad")
    job = {"command": "grep good data", "code": False, "inputs": {"data": "local:data.txt"}}
    run = hpckit.submit(job).wait()
    earlier, backend = selection_of(run).record, backends.connect(clusters.load("local"))
    submit = backend.submit

    def interrupted(request):
        submit(request)
        raise fault

    monkeypatch.setattr(backend, "submit", interrupted)
    (tmp_path / "data.txt").write_text("good")
    with suppress(KeyboardInterrupt):
        run.resume(set={"inputs.data": "local:data.txt"})

    assert run.wait().state == "completed"
    for record in (selection_of(run).record, index.get(run.id)):
        assert record.labels["input data"].startswith("2 ")
    assert (earlier.labels["input data"][:2], len(earlier.submissions), earlier.jobs[0].state) == ("1 ", 1, "failed")
