"""What is said of a run stays right when its bookkeeping is purged, or another machine has a hand in it."""

import json

import pytest

from tests.user import until

AWAIT_GO = "until [ -e go ]; do sleep 0.2; done"


def purge(site, run, *names):
    assert site.shell(f"cd {run['dir']} && find {' '.join(names)} -type f -delete").returncode == 0


@pytest.mark.needs("login")
def test_a_run_is_followed_to_its_end_though_what_the_submit_wrote_is_purged(user, site):
    run = user.status(user.submit(f"echo started; {AWAIT_GO}; echo ended; exit 3"))
    user.await_log(run["id"], "started")
    purge(site, run, "run.json", "cluster", "submissions")
    for _ in ("with its verdict", "without"):
        found = user.status(run["id"])
        assert (found["state"], found["reason"], found["scheduler_id"]) == ("running", "", run["scheduler_id"])
        assert user.log(run["id"]) == "started\n"
        purge(site, run, "steps", "-name '*.state'")
    site.shell(f"touch {run['dir']}/shared/go")
    user("wait", run["id"], status=3)
    assert "| ended" in user("why", run["id"]).stdout


@pytest.mark.needs("login")
def test_a_purge_changes_no_verdict(user, site):
    steps = {"good": {"command": "echo fine"}, "bad": {"command": "echo broken; exit 4"}}
    run = user.wait(user.submit(steps=steps))
    purge(site, run, "run.json", "submissions")
    purge(site, run, "steps", "-name '*.state'")
    assert user.status(run["id"])["jobs"] == run["jobs"]
    assert user.log(run["id"]) == "[good] fine\n[bad] broken\n"
    assert "| broken" in user("wait", run["id"], status=4).stderr
    purge(site, run, "steps")
    assert "is missing" in user("logs", run["id"]).stderr


@pytest.mark.needs("login")
def test_a_verdict_that_was_purged_unseen_is_unknown_and_the_log_is_still_shown(user, site):
    run = json.loads(user("submit", user.job("echo fine"), "--json").stdout)
    until(lambda: "completed" in site.shell(f"cat {run['dir']}/steps/main/0.state").stdout)
    purge(site, run, "run.json", "submissions", "steps/main/0.state")
    ended = user.wait(run["id"])
    # Unless the scheduler still remembers it.
    assert ended["state"] == "completed" or (ended["state"], "purged" in ended["reason"]) == ("unknown", True)
    assert user.log(run["id"]) == "fine\n"


def test_a_run_that_another_laptop_has_resumed_is_listed_as_it_is_now(user, site, tmp_path):
    run = user.wait(user.submit('[ "$luck" = good ]', params={"luck": "bad"}))["id"]
    second = {"XDG_STATE_HOME": str(tmp_path / "second")}
    user("status", "--cluster", site.profile, env=second)
    user("resume", run, "--set", "params.luck=good", "--follow", env=second)
    assert [each["state"] for each in json.loads(user("status", "--json").stdout)] == ["completed"]


def test_what_python_prints_is_in_the_log_at_once(user):
    run = user.submit("""python3 -c 'import time; print("early"); time.sleep(600)'""")
    user.await_log(run, "early")
    user("cancel", run)


@pytest.mark.needs("mpi", "nodes")
def test_what_python_prints_on_other_nodes_is_in_the_log_at_once(user):
    command = """python3 -c 'import time; print("early"); time.sleep(600)'"""
    run = user.submit(command, launcher="mpi", resources={"nodes": 2, "tasks_per_node": 1})
    until(lambda: user.log(run).count("early") == 2)


@pytest.mark.needs("short-limits")
def test_a_job_may_keep_pythons_buffer(user):
    command = "python3 -c 'import sys; print(sys.stdout.write_through)'"
    job = user.job(command, environment={"variables": {"PYTHONUNBUFFERED": "0"}})
    assert user("submit", job, "--follow").stdout == "False\n"
