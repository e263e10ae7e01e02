from pathlib import Path

from hpckit import State
from hpckit.runtime.protocol import Receipt
from tests.backends.status.folder import SLURM, reported

RUN = {"runs/run/run.json": "{}", "runs/run/submissions/1/receipt": "claimed 900\njob 0 7\njob 1 8;north\nend ok"}


def test_all_that_a_run_folder_tells_arrives():
    files = {
        "runs/run/steps/a/0.state": "1 1 running - 950 950 7 n1 \n1 1 failed 3 950 990 7 n1 a reason: with | signs",
        "runs/run/steps/a/0.log": "*** JOB 7 ON n1 CANCELLED DUE TO TIME LIMIT ***",
        "runs/run/steps/a/1.state": "1 1 running - 950 950 7 n1 ",
        "runs/run/steps/a/1.verdict": Path("1 1 completed 0 950 995 7 n1 "),  # The disk was full.
        "runs/run/steps/a/2.log": "its verdict was purged",
        "runs/run/cancelled": "1 b *",
        "runs/other/steps/a/0.state": "1 1 completed 0 950 990 9 n1 ",
    }
    found, _ = reported(RUN | files, asked=1090)
    assert (found.present, found.asked, found.now) == ({"run"}, 1090, 1100)
    assert found.receipts == {"run": {1: Receipt(900, {0: "7", 1: "8;north"}, "ok")}}
    assert {path: (each.event, each.exit_code, each.reason) for path, each in found.verdicts.items()} == {
        "run/steps/a/0": ("failed", 3, "a reason: with | signs"),
        "run/steps/a/1": ("completed", 0, ""),
    }
    assert (found.begun, found.notes) == ({"run/steps/a/2"}, {"run/steps/a/0": State.TIMEOUT})
    assert "run 1 b *" in found.cancelled


def test_an_answer_that_an_earlier_hpckit_kept_spares_the_scheduler():
    kept = "1080\n@squeue \n7|RUNNING|None|n1|/w/runs/run/submissions/1/0\n@sacct \n@@asked\n7 run/submissions/1/0"
    found, queue = reported(RUN | {"jobs.service-": kept}, "@failed", max_age=60)
    snapshot = SLURM.parse_queue(queue)
    assert (snapshot.rows["run/submissions/1/0", 0].state, snapshot.query_error) == (State.RUNNING, "")
    assert (found.asked, found.unasked - {""}) == (1080, {"run/submissions/1/1"})
