import csv
import json

import pytest

from tests.contract.test_one_job import NASTY
from tests.user import until


def states(run):
    return [job["state"] for job in run["jobs"]]


@pytest.mark.needs("sweeps")
def test_a_throttled_sweep_fails_in_one_point_and_resume_runs_only_that(user):
    user.write(
        "train.sh",
        """
        mkdir "$HPCKIT_SHARED_DIR/busy" # Fails if two points overlap.
        sleep 0.5
        rmdir "$HPCKIT_SHARED_DIR/busy"
        [ "$game$angle" != "$broken" ]
        echo "{\\"score\\": $((angle * 2)), \\"attempt\\": $HPCKIT_ATTEMPT}" >metrics.json
        """,
    )
    sweep = {"game": ["pong", "go"], "angle": [-45, 15]}
    run = user.wait(user.submit("bash -e train.sh", sweep=sweep, params={"broken": "go-45"}, max_parallel=1))
    assert (run["state"], states(run)) == ("failed", ["completed", "completed", "failed", "completed"])
    assert run["jobs"][2]["params"] == {"game": "go", "angle": "-45"}
    assert "3 completed, 1 failed" in user("status").stdout

    user.write("train.sh", "exit 1")
    user("resume", "--set", "params.broken=none", "--follow")
    table = list(csv.DictReader(user("results", "--csv", "--sort", "score", "--descending").stdout.splitlines()))
    assert [(row["game"], row["score"], row["attempt"]) for row in table] == [
        ("pong", "30", "1"),
        ("go", "30", "1"),
        ("pong", "-90", "1"),
        ("go", "-90", "2"),
    ]


@pytest.mark.needs("sweeps")
def test_points_that_share_a_job_keep_their_own_values_logs_and_folders(user):
    points = [{"word": NASTY}, {"word": "0123"}, {"word": ""}]
    run = user.wait(user.submit('printf %s "$word" | tee model.pt', sweep=points, points_per_job=2))
    assert states(run) == ["completed"] * 3
    assert [user.log(f"{run['id']}/{n}") for n in range(3)] == [NASTY, "0123", ""]
    user("fetch", f"{run['id']}/1")
    assert [path.read_text() for path in (user.project / "hpckit-out").rglob("model.pt")] == ["0123"]


@pytest.mark.needs("sweeps")
@pytest.mark.parametrize("points_per_job", [1, 2])
def test_cancelling_one_point_spares_the_others(user, points_per_job):
    command = 'echo started; [ "$n" = 1 ] || sleep 600'
    run = user.submit(command, sweep={"n": "0..1"}, points_per_job=points_per_job, max_parallel=2)
    user.await_log(f"{run}/0", "started")
    user("cancel", f"{run}/0")
    assert states(user.wait(run)) == ["cancelled", "completed"]


@pytest.mark.needs("sweeps")
def test_an_array_keeps_its_indices(user):
    run = user.wait(user.submit("echo $HPCKIT_POINT", array="2,5-6"))
    assert [job["point"] for job in run["jobs"]] == [2, 5, 6]
    assert user.log(run["id"]) == "[2] 2\n[5] 5\n[6] 6\n"


@pytest.mark.needs("steps")
def test_a_pipeline_stops_at_a_failure_and_is_completed_from_there(user):
    steps = {
        "generate": {"command": "echo $shard >shard.txt", "sweep": {"shard": "0..1"}},
        "vae": {
            "needs": ["generate"],
            "command": 'cat "$HPCKIT_RUN_DIR"/points/generate/*/shard.txt >>vae.txt',
        },
        "encode": {"needs": ["vae"], "command": "bash encode.sh"},
        "rnn": {"needs": ["encode"], "command": "cp encoded.txt rnn.txt"},
        "controller": {"needs": ["rnn", "vae"], "command": "cat rnn.txt"},
    }
    user.write("encode.sh", "exit 9")
    run = user.wait(user.submit(steps=steps))
    assert (run["state"], run["exit_code"]) == ("failed", 9)
    assert states(run) == ["completed"] * 3 + ["failed", "cancelled", "cancelled"]
    assert run["jobs"][-1]["reason"] == "step encode failed"

    user.write("encode.sh", "paste -s vae.txt >encoded.txt")
    user("resume", "--fresh-code")
    assert user.wait(run["id"])["state"] == "completed"
    assert user.log(f"{run['id']}/controller") == "0\t1\n"
    assert user("status", run["id"]).stdout.count("Submission") == 2

    user("resume", "--from", "rnn")
    assert [job["attempt"] for job in user.wait(run["id"])["jobs"]][:4] == [1, 1, 1, 2]
    assert user.log(f"{run['id']}/controller").count("0\t1\n") == 2


@pytest.mark.needs("steps")
def test_a_run_after_another_starts_only_if_that_one_completes(user, site):
    gate = 'until [ -e go ]; do sleep 0.2; done; echo made >model; exit "$(cat go)"'
    good, bad = user.submit(gate, name="good"), user.submit(gate, name="bad")
    second = user.submit("cat model", "--after", "good", inputs={"model": "run:good/model"})
    third = user.submit("echo reached", "--after", "bad")
    assert user.status(second)["state"] == "pending"
    for run, code in ((good, 0), (bad, 1)):
        site.shell(f"cd {user.status(run)['dir']}/shared && echo {code} >new && mv new go")
    assert user("logs", "-f", second).stdout == "made\n"
    assert user.wait(third)["state"] == "cancelled"
    assert "reached" not in user.log(third)
    assert "is failed" in user("submit", "job.yaml", "--after", "bad", status=1).stderr
    assert "is failed" in user("resume", third, status=1).stderr


@pytest.mark.needs("requeues", "mpi")
def test_every_rank_is_warned_before_the_limit_and_the_job_goes_on_in_a_new_attempt(user):
    user.write(
        "train.py",
        """
        import os, pathlib, signal, sys, time
        checkpoint = pathlib.Path("checkpoint" + os.environ["OMPI_COMM_WORLD_RANK"])
        if checkpoint.exists():
            sys.exit(print("resumed", checkpoint.read_text()))
        def save(*_):
            checkpoint.write_text(str(os.path.exists(os.environ["HPCKIT_STOP_FILE"])))
            sys.exit(0)
        signal.signal(signal.SIGUSR1, save)
        time.sleep(600)
        """,
    )
    resources = {"tasks": 2, "time": "2m"}
    keys = {"launcher": "mpi", "max_requeues": 1, "stop_signal": "USR1", "stop_notice": "105s"}
    result = user("submit", user.job("true; python3 train.py", resources=resources, **keys), "--follow")
    assert result.stdout.count("resumed True") == 2
    assert user.status("job")["jobs"][0]["attempt"] == 2


@pytest.mark.needs("requeues")
def test_requeues_run_out(user):
    command = 'until [ -e "$HPCKIT_STOP_FILE" ]; do sleep 0.2; done'
    run = user.wait(user.submit(command, resources={"time": "2m"}, stop_notice="118s", max_requeues=1))
    assert (run["state"], run["jobs"][0]["attempt"]) == ("timeout", 2)


@pytest.mark.needs("requeues")
def test_a_cancel_never_requeues(user):
    run = user.submit("echo started; sleep 600", resources={"time": "10m"}, max_requeues=3)
    user.await_log(run, "started")
    user("cancel", run)
    until(lambda: user.status(run)["state"] == "cancelled")
    assert json.loads(user("wait", "--json", status=1).stdout)["jobs"][0]["attempt"] == 1
