"""hpckit is upgraded while jobs are queued and running: the release f053922 submits, and today's commands go on.

The release comes from the git history, and runs on this environment's libraries.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.backends.staging.venvs import OFFLINE, wheel
from tests.services import require
from tests.user import COMMAND, until

RELEASE = "f053922a65e743e34aed1c7b57860f401c9e9cca"
ROOT = Path(__file__).parents[2]

TRAIN = """
    import json, os, pathlib, sys, time
    import tinydep

    print("started", os.getpid(), sys.prefix, open("labels/names.txt").read(), flush=True)
    while not pathlib.Path(os.environ["gate"]).exists():
        time.sleep(0.1)
    json.dump({"n": int(os.environ["n"])}, open("metrics.json", "w"))
"""
STEPS = {
    "fit": {"sweep": {"n": "1..3"}, "max_parallel": 2, "command": "python train.py"},
    "report": {
        "needs": ["fit"],
        "command": 'echo $(cat word.txt) $(ls "$HPCKIT_RUN_DIR"/points/fit/*/metrics.json | wc -l) >report.txt',
    },
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The variables that make the `hpckit` command the release's."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    require(archive.returncode == 0, f"the git history lacks {RELEASE[:7]}: run `git fetch --unshallow`")
    subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive.stdout, check=True)
    env = {"PYTHONPATH": str(folder)}
    where = [COMMAND[0], "-c", "import hpckit; print(hpckit.__file__)"]
    assert subprocess.check_output(where, cwd="/", env=os.environ | env, text=True).startswith(str(folder))
    return env


@pytest.fixture(
    params=[pytest.param("local", marks=pytest.mark.slow), pytest.param("slurm", marks=pytest.mark.cluster)]
)
def gate(request, user, tmp_path):
    """Gives the user a cluster with a work folder of their own. The sweep's points run until this file exists."""
    if request.param == "local":
        user.env["HPCKIT_CLUSTER"] = "local"
        return tmp_path / "gate"
    cluster = request.getfixturevalue("cluster")
    folder = cluster.add_folder()
    cluster.account.own(folder)
    user.env["HPCKIT_CLUSTER"] = str(cluster.add_profile("upgraded", workdir=f"{folder}/work", poll_interval="1s"))
    return folder / "gate"


def states(run):
    return [job["state"] for job in run["jobs"]]


def last_start(user, job):
    """The process, the venv and the input of the job's last attempt."""
    _, pid, venv, labels = user.log(job).splitlines()[-1].split()
    return pid, venv, labels


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return state != "" and not state.startswith("Z")


def test_runs_that_the_release_started_are_tracked_cancelled_resumed_and_cleaned(user, release, gate, tmp_path):
    wheel(user, "tinydep", 1)
    user.write("requirements.txt", OFFLINE + "tinydep\n")
    user.write("train.py", TRAIN)
    user.write("word.txt", "frozen")
    user.write("../labels/names.txt", "cat")
    job = user.job(
        steps=STEPS,
        params={"gate": str(gate)},
        inputs={"labels": "../labels"},
        environment={"install": "requirements.txt"},
    )
    runs = [json.loads(user("submit", job, "--json", env=release).stdout)["id"] for _ in range(3)]
    untouched, partly_cancelled, cancelled = runs
    user.write("word.txt", "edited")

    # They are seen as they are, also by a machine that has no index.
    for run in runs:
        for point in (0, 1):
            user.await_log(f"{run}/fit/{point}", "started")
    for env in ({}, {"XDG_STATE_HOME": str(tmp_path / "other-machine")}):
        listed = json.loads(user("status", "--cluster", user.env["HPCKIT_CLUSTER"], "--json", env=env).stdout)
        assert {run["id"]: states(run) for run in listed} == {run: ["running"] * 2 + ["pending"] * 2 for run in runs}
    workdir = Path(listed[0]["dir"]).parents[1]
    assert "that it needs hasn't ended" in user("why", f"{untouched}/report").stdout
    pid, venv, labels = last_start(user, f"{untouched}/fit/0")
    assert labels == "cat" and is_alive(pid)

    # Nothing that they use is cleaned.
    user("clean", "--older-than", "0", "--yes")
    assert sorted(path.name for path in (workdir / "runs").iterdir()) == sorted(runs)
    uploaded = (workdir / "runs" / untouched / "shared/labels").resolve()
    assert Path(venv, "pyvenv.cfg").exists() and (uploaded / "names.txt").exists()

    # A cancel ends the processes of just those jobs, and keeps the queued ones from starting.
    doomed = [
        last_start(user, job)[0] for job in (f"{partly_cancelled}/fit/1", f"{cancelled}/fit/0", f"{cancelled}/fit/1")
    ]
    user("cancel", f"{partly_cancelled}/fit/1", cancelled)
    until(lambda: not any(map(is_alive, doomed)))
    assert states(user.wait(cancelled)) == ["cancelled"] * 4
    assert user.log(f"{cancelled}/fit/2") == ""

    # New jobs run beside the old ones, and wait for them.
    user("resume", cancelled)
    follower = user.submit("cat theirs", "--after", untouched, inputs={"theirs": f"run:{untouched}/report.txt"})
    assert user.status(follower)["state"] == "pending"
    gate.touch()
    assert states(user.wait(partly_cancelled)) == ["completed", "cancelled", "completed", "cancelled"]
    user("resume", partly_cancelled)

    for run, attempts in zip(runs, ([1, 1, 1, 1], [1, 2, 1, 1], [2, 2, 1, 1]), strict=True):
        jobs = user.wait(run)["jobs"]
        assert [(job["state"], job["attempt"]) for job in jobs] == [("completed", attempt) for attempt in attempts]
        assert last_start(user, f"{run}/fit/1")[1:] == (venv, "cat")
        user("fetch", run, "report.txt", "--to", tmp_path / run)
        assert (tmp_path / run / "report.txt").read_text() == "frozen 3\n"
    assert (user.wait(follower)["state"], user.log(follower)) == ("completed", "frozen 3\n")

    user("clean", "--older-than", "0", "--yes")
    assert [*workdir.glob("runs/*"), *workdir.glob("envs/*")] == []
    assert not uploaded.exists()  # The version that a resume uploaded stays for a day, as no run has used it.


def submitted_by(release, user, command, **keys):
    return user.wait(json.loads(user("submit", user.job(command, **keys), "--json", env=release).stdout)["id"])


def test_what_the_releases_jobs_wrote_into_their_uploads_is_listed_and_fetched(user, release, gate, tmp_path):
    for name in ("data/raw.txt", "model.pt", "vocabulary.txt"):
        user.write(f"../{name}", "given")
    inputs = {name: f"../{name}" for name in ("data", "model.pt", "vocabulary.txt")}
    command = "echo made >data/cache; chmod u+w model.pt; echo trained >model.pt"
    run = submitted_by(release, user, command, inputs=inputs)["id"]
    assert "2 files, 13 B: model.pt, data/cache" in user("clean", run, "--dry-run").stdout
    user("fetch", run, "--to", tmp_path / "out")
    fetched = {path.name: path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert fetched == {"cache": "made\n", "model.pt": "trained\n"}
    assert "NEVER FETCHED" not in user("clean", run, "--dry-run").stdout


def test_a_listing_that_a_noisy_cd_has_damaged_stops_no_fetch_resume_or_clean(user, release, gate, tmp_path):
    run = submitted_by(release, user, "echo made >>result; (($HPCKIT_ATTEMPT > 1))")
    listing = Path(run["dir"], "code.listing")
    listing.write_bytes(b"now in the shared folder\n" + listing.read_bytes())
    assert "lost" not in user("resume", run["id"], "--follow").stderr
    user("fetch", run["id"], "--to", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["result"]
    user("clean", run["id"], "--yes")
    assert not listing.exists()
