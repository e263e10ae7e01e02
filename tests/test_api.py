import json
import os
import signal
import sqlite3
from datetime import timedelta
from pathlib import Path

import pytest

import hpckit
from hpckit import folders
from tests.user import until

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_script_submits_waits_reads_and_fetches():
    job = {"command": 'echo $n; echo \'{"a": {"b": NaN}}\' >metrics.json', "params": {"n": 1}}
    run = hpckit.submit(job, set={"params.n": 2}).wait()
    assert (run.state, run.exit_code, run.cluster) == (hpckit.State.COMPLETED, 0, "local")
    assert "".join(run.logs()) == "2\n"
    assert (run.fetch() / "metrics.json").exists()
    assert run.results()[0]["metrics"] == {"a.b": None}
    assert [each.id for each in hpckit.status()] == [hpckit.get().id] == [run.id]


def test_wait_can_time_out_and_the_run_goes_on():
    run = hpckit.submit({"command": "sleep 600"})
    with pytest.raises(TimeoutError):
        run.wait(timeout=0.1)
    with pytest.raises(TimeoutError):
        run.wait(timedelta(seconds=0.1))
    assert run.cancel().state == "cancelled"


@pytest.mark.parametrize("lines", [0, 1, 3000, 30_000, 99_999])
def test_tail_gives_exactly_the_last_lines(lines):
    run = hpckit.submit({"command": "seq 30000"}).wait()
    assert "".join(run.logs(tail=lines)).split() == [str(n) for n in range(max(1, 30_001 - lines), 30_001)]


def test_a_job_whose_processes_were_all_killed_is_unknown():
    run = hpckit.submit({"command": "echo $$ $PPID; exec sleep 600"})
    for pid in reversed(until(lambda: "".join(run.logs()).split())):
        os.kill(int(pid), signal.SIGKILL)
    until(lambda: run.refresh().state == "unknown")


def test_a_points_outputs_never_go_through_a_link():
    for name in ("model.pt", "results/old.txt", "logs/.gitkeep"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("shipped")
    command = "echo $n | tee model.pt results/r logs/l"
    run = hpckit.submit({"command": command, "sweep": {"n": [1, 2]}, "outputs": ["*.pt", "results/"]}).wait()
    assert Path(run.dir, "shared/model.pt").read_text() == "shipped"
    assert [Path(run.dir, "points/main/0", name).read_text() for name in ("model.pt", "results/r", "logs/l")] == [
        "1\n"
    ] * 3


def test_code_that_the_cluster_has_purged_is_sent_again():
    Path("word.txt").write_text("kept")
    first = hpckit.submit({"command": "cat word.txt"}).wait()
    for base in Path(first.dir, "../../code").iterdir():
        base.unlink()
    assert "".join(hpckit.submit({"command": "cat word.txt"}).logs(follow=True)) == "kept"


def test_a_resume_from_another_machine_is_noticed(monkeypatch, tmp_path_factory):
    run = hpckit.submit({"command": "exit $code", "params": {"code": 1}}).wait()
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("second")))
        hpckit.status(cluster="local")[0].resume(set={"params.code": 0}).wait()
    assert run.refresh().state == "completed"


def test_following_a_resume_shows_all_of_the_new_attempt_and_none_of_the_old(user):
    user("submit", user.job("echo $HPCKIT_ATTEMPT; seq 30000; exit 3"), "--follow", status=3)
    assert user("resume", "--follow", status=3).stdout.split() == ["2", *map(str, range(1, 30_001))]


def test_a_resume_cannot_change_the_points():
    run = hpckit.submit({"command": "false", "sweep": {"n": [1]}}).wait()
    with pytest.raises(hpckit.InputError, match="rerun"):
        run.resume(set={"sweep.n": [1, 2]})


def test_a_damaged_or_newer_index_is_named_and_left_as_it_is():
    run = hpckit.submit({"command": "true"}).wait()
    path = folders.state() / "runs.sqlite"
    with sqlite3.connect(path) as db:
        db.execute("PRAGMA user_version = 2")
    db.close()
    for contents, said in ((path.read_bytes(), "newer hpckit"), (b"not a database" * 100, "is damaged")):
        path.write_bytes(contents)
        for command in (hpckit.status, lambda: hpckit.submit({"command": "true"})):
            with pytest.raises(hpckit.HpckitError, match=said):
                command()
        assert path.read_bytes() == contents
    path.unlink()
    assert [each.id for each in hpckit.status(cluster="local")] == [run.id]


def test_a_damaged_or_newer_run_folder_is_named_and_the_others_are_found(capsys):
    good, damaged, newer = (hpckit.submit({"command": "true"}).wait() for _ in range(3))
    Path(damaged.dir, "run.json").write_text('{"format": 1, "id"')
    Path(newer.dir, "run.json").write_text(json.dumps({"format": 2, "id": newer.id}))
    (folders.state() / "runs.sqlite").unlink()
    assert [each.id for each in hpckit.status(cluster="local")] == [good.id]
    said = capsys.readouterr().err
    assert f"{damaged.id} on the cluster are damaged" in said
    assert f"{newer.id} was made by a newer hpckit" in said
