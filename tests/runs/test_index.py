"""Runs that hold more than this hpckit knows: a newer one's keys, or a scheduler whose plug-in is gone."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hpckit import folders
from tests.user import until

pytestmark = pytest.mark.slow

NEW = {"from_the_future": {"a": [1, None]}, "unread": 1}


def read_column(column, run):
    with closing(sqlite3.connect(folders.state() / "runs.sqlite")) as db:
        return json.loads(db.execute(f"SELECT {column} FROM runs WHERE id = ?", [run]).fetchone()[0])


def write_column(column, run, value):
    with closing(sqlite3.connect(folders.state() / "runs.sqlite")) as db, db:
        db.execute(f"UPDATE runs SET {column} = ? WHERE id = ?", [json.dumps(value), run])


def add_keys(path, inner):
    data = json.loads(path.read_text())
    data |= {**NEW, inner: [part | NEW for part in data[inner]]}
    path.write_text(json.dumps(data) + "\n")
    return data


def test_unknown_keys_outlast_discovery_status_and_resume_and_are_never_shown(user):
    run = user.wait(user.submit('[ "$n" != "$bad" ]', sweep={"n": [1, 2]}, params={"bad": 2}))
    name, run_file = run["id"], Path(run["dir"], "run.json")
    stored_run = add_keys(run_file, "steps")
    stored_submission = add_keys(Path(run["dir"], "submissions/1/submission.json"), "batches")
    (folders.state() / "runs.sqlite").unlink()

    found = user("status", "--cluster", "local", "--json")
    assert [(each["id"], each["state"]) for each in json.loads(found.stdout)] == [(name, "failed")]
    write_column("jobs", name, [job | NEW | {"state": "running"} for job in read_column("jobs", name)])
    assert user.status(name)["state"] == "failed"
    run_file.unlink()  # As a purge would. The resume then brings the index's.
    resumed = user("resume", name, "--set", "params.bad=0", "--follow", "--json")

    assert json.loads(run_file.read_text()) == read_column("run", name) == stored_run
    first, second = read_column("submissions", name)
    assert first == stored_submission
    assert not NEW.keys() & second.keys()
    jobs = read_column("jobs", name)
    assert [(job["state"], NEW.items() <= job.items()) for job in jobs] == [("completed", True)] * 2
    shown = [found, resumed, user("results", name, "--json"), user("why", name, "--json")]
    assert not [key for key in NEW for each in shown if key in each.stdout + each.stderr]


def test_keys_that_come_with_another_machines_resume_are_kept(user, tmp_path):
    run = user.wait(user.submit("false"))
    other_machine = {"XDG_STATE_HOME": str(tmp_path / "other")}
    user("status", "--cluster", "local", env=other_machine)
    user("resume", run["id"], "--follow", env=other_machine, status=1)
    stored_run = add_keys(Path(run["dir"], "run.json"), "steps")
    stored_submission = add_keys(Path(run["dir"], "submissions/2/submission.json"), "batches")
    assert user.status(run["id"])["jobs"][0]["attempt"] == 2
    assert (read_column("run", run["id"]), read_column("submissions", run["id"])[1]) == (stored_run, stored_submission)


def test_a_run_whose_plug_in_is_gone_is_in_the_way_of_no_listing_and_no_other_run(user):
    other = user.wait(user.submit("true", name="other"))["id"]
    lost = user.submit("sleep 600", name="lost", sweep={"n": [1, 2]})
    until(lambda: {job["state"] for job in user.status(lost)["jobs"]} == {"running"})
    frozen = read_column("profile", lost)
    write_column("profile", lost, frozen | {"profile": frozen["profile"] | {"scheduler": "pbs"}})
    try:
        for words in (["status"], ["status", lost], ["status", f"{lost}/1"]):
            listed = user(*words)
            assert lost in listed.stdout
            assert "running" in listed.stdout
            assert listed.stderr.count("the plug-in for the scheduler pbs") == 1
        runs = json.loads(user("status", "--json").stdout)
        assert {run["id"]: run["state"] for run in runs} == {lost: "running", other: "completed"}
        assert lost in user("completion", "bash", "--", "logs", "").stdout.split()
        assert "plug-in" in user("clean", lost, "--yes", status=1).stderr
        assert other in user("clean", "--older-than", "0", "--yes").stdout
    finally:
        write_column("profile", lost, frozen)
