"""All that the release f053922 left in a home folder opens with today's commands. Never edit the sample.

release-f053922.tar.gz was made by that commit, installed in a venv of its own, with /home/ada as the home, `desk`
as the host name, and uv on the PATH. In ~/project:

    hpckit submit plain.yaml --follow     # One job, with the input ~/labels. It completes.
    hpckit submit sample.yaml --follow    # A sweep and a step after it, with that input and a venv. Point 1 fails.
    hpckit resume sample --follow         # It fails again.

Left out are ~/.cache, the venv's bytecode, and its activation scripts for other shells than bash.
"""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

MADE_IN = "/home/ada"
INDEX = ".local/state/hpckit/runs.sqlite"
LOG = "point {} of cat dog with tinydep 1\n"


def relocate(home):
    """Links, records and the venv hold absolute paths. Times stay, since listings vouch for files by them."""
    for path in list(home.rglob("*")):
        before = path.lstat()
        if path.is_symlink():
            target = str(path.readlink())
            path.unlink()
            path.symlink_to(target.replace(MADE_IN, str(home)))
        elif path.is_file() and path != home / INDEX and MADE_IN.encode() in (content := path.read_bytes()):
            path.write_bytes(content.replace(MADE_IN.encode(), bytes(home)))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns), follow_symlinks=False)
    with closing(sqlite3.connect(home / INDEX)) as index, index:
        for column in ("dir", "submissions"):
            index.execute(f"UPDATE runs SET {column} = replace({column}, ?, ?)", (MADE_IN, str(home)))


@pytest.fixture(params=["index kept", "index lost"])
def home(request, own_settings, user):
    sample = Path(__file__).with_name("release-f053922.tar.gz")
    subprocess.run(["tar", "-xpzf", sample, "--no-same-owner", "-C", own_settings], check=True)
    relocate(own_settings)
    user.env["HOSTNAME"] = "desk"  # A run's `cluster` file names its machine.
    if request.param == "index lost":
        (own_settings / INDEX).unlink()
        user("status", "--cluster", "desk")
    return own_settings


def states(run):
    return [(job["step"], job["params"], job["state"], job["attempt"]) for job in run["jobs"]]


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def metrics(user, run):
    return [row["metrics"] for row in json.loads(user("results", run, "--json").stdout)]


def test_its_states_logs_results_causes_and_outputs_are_read(home, user):
    sample, plain = json.loads(user("status", "--json").stdout)
    assert states(plain) == [("main", {}, "completed", 1)]
    assert states(sample) == [
        ("fit", {"n": "1"}, "completed", 1),
        ("fit", {"n": "2"}, "failed", 2),
        ("fit", {"n": "3"}, "completed", 1),
        ("report", {}, "cancelled", 0),
    ]
    assert (user.log("plain"), user.log("sample/fit/2")) == ("2\n", LOG.format(3))
    assert user.log("sample/fit/1").count(LOG.format(2)) == 2
    assert metrics(user, "plain") == [{"score": 0.5}]
    assert metrics(user, "sample")[:3] == [{"n": 1}, {}, {"n": 3}]
    why = user("why", "sample").stdout
    assert "Python has no module missing_module" in why and "step fit failed" in why

    user("fetch", "plain", "--to", "plain")
    assert files(user.project / "plain") == {"count.txt": "2\n", "metrics.json": '{"score": 0.5}\n'}
    user("fetch", "sample", "--to", "sample")
    assert set(files(user.project / "sample")) == {"points/fit/0/metrics.json", "points/fit/2/metrics.json"}


def test_resume_and_rerun_take_the_frozen_code_with_its_input_and_venv(home, user):
    (home / "project/word.txt").write_text("edited\n")
    original = user.status("sample")["id"]
    user("resume", original, "--set", "params.broken=0", "--follow")
    again = json.loads(user("rerun", original, "--set", "params.broken=0", "--json").stdout)["id"]
    assert again != original
    for run, attempts in [(original, [1, 3, 1, 1]), (again, [1, 1, 1, 1])]:
        assert [job[2:] for job in states(user.wait(run))] == [("completed", attempt) for attempt in attempts]
        assert user.log(f"{run}/fit/1").endswith(LOG.format(2))
        user("fetch", run, "report.txt", "--to", run)
        assert files(user.project / run) == {"report.txt": "frozen 3\n"}


def test_clean_frees_the_input_and_the_venv_with_the_last_run_that_uses_them(home, user):
    def left(folder):
        return [path.name for path in (home / "desk-runs" / folder).iterdir()]

    sample = user.status("sample")["id"]
    user("clean", "plain", "--yes")
    assert left("runs") == [sample]
    assert (home / "desk-runs/runs" / sample / "shared/labels/names.txt").read_text() == "cat\ndog\n"
    assert list(home.glob("desk-runs/envs/*/lib/*/site-packages/tinydep.py"))

    user("clean", "--cluster", "desk", "--older-than", "0", "--yes")
    assert (left("runs"), left("inputs"), left("envs")) == ([], [], [])
    assert (home / "labels/names.txt").exists()


def test_its_code_is_freed_and_comes_back_without_counting_as_output(home, user):
    before = {path: path.read_bytes() for path in home.glob("desk-runs/runs/*/shared/**/*") if path.is_file()}
    user("clean", "--code", "--cluster", "desk", "--yes")
    assert not list(home.glob("desk-runs/runs/*/shared/train.py"))
    user("fetch", "plain", "word.txt", "--to", "named")
    user("fetch", "plain", "--to", "plain")
    assert files(user.project / "named") == {"word.txt": "frozen\n"}
    assert set(files(user.project / "plain")) == {"count.txt", "metrics.json"}
    assert "lost" not in user("resume", "sample", "--set", "params.broken=0", "--follow").stderr
    assert {path: path.read_bytes() for path in before} == before


def test_its_runs_are_not_taken_for_those_of_another_machine_with_the_same_home(home, user):
    (home / INDEX).unlink()
    assert json.loads(user("status", "--cluster", "desk", "--json", env={"HOSTNAME": "other"}).stdout) == []


def test_it_is_shown_found_compared_annotated_and_gone_on_from(home, user):
    shown = json.loads(user("show", "sample", "--json").stdout)
    assert (shown["params"], shown["differs_from_commit"], len(shown["submissions"])) == ({"broken": "2"}, None, 2)
    assert (
        user("status", "--where", "n=2.0", "--state", "failed").stdout.split("\n")[1].startswith(f"{shown['id']}/fit/1")
    )
    assert user("cat", "sample/fit/0", "metrics.json").stdout == '{"n": 1}'
    (home / "project/word.txt").write_text("edited\n")
    compared = user("diff", "sample")
    assert "-frozen\n+edited\n" in compared.stdout and "warning" not in compared.stderr
    user("fetch", "sample", "--code", "--to", "code")
    assert (user.project / "code/word.txt").read_text() == "frozen\n"
    user("annotate", "sample", "--tag", "old")
    assert user.status("sample")["tags"] == ["old"]
    moved = user("rerun", "sample/fit/1", "--set", "params.broken=0", "--cluster", "desk", "--follow")
    assert moved.stdout.endswith(LOG.format(2)) and "no record of its job file's `clusters`" in moved.stderr
