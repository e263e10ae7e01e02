import json

import pytest

from tests.user import until


def test_a_runs_files_code_metrics_and_annotations_are_read_where_they_lie(user, site, tmp_path):
    user.write("src/a.py", "one\n")
    command = (
        """mkdir -p out/x; seq 3 >out/n; echo two >src/a.py; printf '{"a": 1, "b": 1}\\n{"a": 2}\\n' >out/x/m.jsonl"""
    )
    run = user.wait(user.submit(command, "--tag", "first", params={"lr": "3e-4"}, metrics="out/**/m.jsonl"))["id"]
    assert [(e["name"], e["kind"]) for e in json.loads(user("ls", run, "out", "--json").stdout)] == [
        ("out/n", "file"),
        ("out/x", "folder"),
    ]
    assert user("ls", run, "*.jsonl").stdout.split()[-1] == "out/x/m.jsonl"
    assert user("cat", run, "out/n", "--tail", "2").stdout == "2\n3\n"
    (row,) = json.loads(user("results", run, "--json").stdout)
    assert (row["params"], row["metrics"]) == ({"lr": "3e-4"}, {"a": 2, "b": 1})
    user("fetch", run, "--code", "--to", tmp_path / "code")
    assert (tmp_path / "code/src/a.py").read_text() == "one\n"
    user("annotate", run, "--name", "best", "--tag", "second", "--note", "it's $HOME\n\\n")
    second = {"XDG_STATE_HOME": str(tmp_path / "second")}
    user("status", "--cluster", site.profile, env=second)
    shown = json.loads(user("show", run, "--json", env=second).stdout)
    assert (shown["name"], shown["tags"], shown["note"]) == ("best", ["first", "second"], "it's $HOME\n\\n")


@pytest.mark.needs("login", "requeues")
def test_status_has_a_running_jobs_time_left_and_last_line(user, site):
    run = user.submit("printf 'one\\n\\033[1m10%%\\r@@now 20%%\\033[0m\\n\\n'; sleep 600", resources={"time": "20m"})
    until(lambda: all(map(user.status(run)["jobs"][0].get, ("last_line", "time_left"))), 60)
    (job,) = user.status(run)["jobs"]
    assert job["last_line"] == "@@now 20%"
    assert "@@now 20%" in user("status").stdout
    assert 10 * 60 < job["time_left"] <= 20 * 60 + 2
    user("cancel", run)
    assert [(job["time_left"], job["last_line"]) for job in user.wait(run)["jobs"]] == [(None, "")]
