"""What a rerun takes from the earlier run."""

import os
import signal
from pathlib import Path

import pytest

import hpckit
from hpckit.runs import resubmitting


@pytest.mark.slow
def test_a_rerun_keeps_its_profile_and_says_when_the_users_has_changed(user):
    site = "extends: local\nrules: [set: {environment: {variables: {WORD: %s}}}]"
    user.env["HPCKIT_CLUSTER_PATH"] = str(user.write("../sites/lab.yaml", site % "old").parent)
    user("submit", user.job("echo $WORD"), "--cluster", "lab", "--follow")
    assert "has changed" not in user("rerun", "--follow").stderr
    user.write("../sites/lab.yaml", site % "new")
    again = user("rerun", "--follow")
    assert again.stdout == "old\n"
    assert "the profile lab has changed (rules)" in again.stderr


def test_a_rerun_says_when_its_template_has_changed_or_is_gone(user):
    template = user.write("../own.j2", "#!/bin/bash\necho old")
    user(
        "submit",
        user.job("true"),
        "--cluster",
        user.write("../site.yaml", "extends: local\ntemplate: own.j2"),
        "--follow",
    )
    assert "has been saved" not in user("rerun", "--follow").stderr
    template.write_text("#!/bin/bash\necho new")
    again = user("rerun", "--follow")
    assert (again.stdout, "own.j2 has been saved since" in again.stderr) == ("new\n", True)
    template.unlink()
    assert "needs its template" in user("rerun", status=2).stderr


@pytest.mark.slow
def test_a_step_that_followed_a_failure_runs_again_with_the_resume(user):
    steps = {
        "train": {"command": 'echo "$code" >trained; exit "$code"'},
        "other": {"command": "true"},
        "report": {"needs_end": "train", "command": "cp trained report"},
        "publish": {"needs": "report", "command": "cat report"},
    }
    run = user.wait(user.submit(steps=steps, params={"code": 1}))["id"]
    assert "train" in user("why", run).stdout
    assert "report, publish" in user("resume", f"{run}/train", "--set", "params.code=0").stderr
    assert [(job["state"], job["attempt"]) for job in user.wait(run)["jobs"]] == [
        ("completed", n) for n in (2, 1, 2, 2)
    ]
    assert user.log(f"{run}/publish") == "1\nhpckit: attempt 2\n0\n"


def test_a_resume_waits_for_a_job_that_is_ending_and_refuses_one_that_goes_on(user, monkeypatch):
    run = user.submit("[ -e pid ] || { echo $$ >pid; echo up; exec sleep 600; }")
    user.await_log(run, "up")
    monkeypatch.setattr(resubmitting, "_KILL_SECONDS", 0)
    with pytest.raises(hpckit.HpckitError, match="still active"):
        hpckit.get(run).resume()
    monkeypatch.setattr(resubmitting, "_KILL_SECONDS", 120)
    os.kill(int(Path(user.status(run)["dir"], "shared/pid").read_text()), signal.SIGKILL)
    resumed = hpckit.get(run).resume().wait()
    assert (resumed.state, resumed.jobs[0].attempt) == ("completed", 2)
