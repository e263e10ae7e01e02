import json
import os
import shutil
import sys
import time
from pathlib import Path

import pexpect
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def work(own_settings):
    return own_settings / "hpckit-runs"


def names(folder, pattern="*"):
    return sorted(path.name for path in folder.glob(pattern))


def test_clean_shows_what_was_never_fetched_and_deletes_only_when_told(user, work):
    run = user.wait(user.submit("head -c 3000000 /dev/urandom > model.pt; touch seen; mkdir ro; chmod 500 ro"))
    user("fetch", run["id"], "seen")
    assert "older than 30d" in user("clean").stderr
    refused = user("clean", "--older-than", "0", status=1)
    assert "1 file, 2.9 MiB: model.pt" in refused.stdout
    assert "--yes" in refused.stderr
    assert Path(run["dir"]).exists()
    (work / "runs/my-notes").mkdir()
    (work / "inputs/mine/data").mkdir(parents=True)
    user("clean", "--older-than", "0", "--yes")
    assert (names(work / "runs"), names(work / "code"), names(work, "trash")) == (["my-notes"], [], [])
    assert (work / "inputs/mine/data").exists()
    assert user("status", "--json").stdout == "[]\n"


def test_an_uploaded_input_and_an_environment_go_with_their_last_run(user, work):
    user.write("labels/a", "1")
    runs = [user.wait(user.submit("true", inputs={"data": "./labels"})) for _ in range(2)]
    used, building = "a" * 16, "b" * 16
    for folder in (f"{used}.x1Y2/lib", f"{building}.lock", f"{building}.z"):
        (work / "envs" / folder).mkdir(parents=True)
    (work / "envs" / used).symlink_to(f"{used}.x1Y2")
    for run in runs:
        Path(run["dir"], "venvs").mkdir()
        Path(run["dir"], "venvs/main").write_text(f"{used}\n")
    user("clean", runs[0]["id"], "--yes")
    assert (names(work / "inputs", "*/latest/labels/*"), len(names(work / "envs"))) == (["a"], 4)
    user("clean", runs[1]["id"], "--yes")
    assert names(work / "inputs") == []
    user("clean", "--older-than", "0", "--yes")
    assert names(work / "envs") == [f"{building}.lock", f"{building}.z"]


def test_a_run_whose_state_is_unknown_stays(user, tmp_path):
    run = user.wait(user.submit("true"))
    folder = Path(run["dir"])
    (state,) = folder.glob("steps/*/*.state")
    long_ago = int(time.time()) - 9999
    state.write_text(f"1 1 running - {long_ago} {long_ago} - host \n")
    user.env["XDG_STATE_HOME"] = str(tmp_path / "a laptop that never saw it end")
    user("status", "--cluster", "local")
    assert "unknown" in user("clean", run["id"], "--yes", status=1).stderr
    assert folder.exists()


def test_a_run_that_is_resumed_while_the_question_is_open_stays(user):
    run = user.wait(user.submit('[ "$HPCKIT_ATTEMPT" != 1 ]; sleep 600'))
    asking = pexpect.spawn(sys.executable, ["-m", "hpckit", "clean", run["id"]], env=os.environ, timeout=120)
    asking.expect("y/N")
    user("resume", run["id"])
    asking.sendline("y")
    asking.expect("still active")
    asking.close()
    assert Path(run["dir"]).exists()


def test_a_run_whose_folder_was_deleted_by_hand_is_forgotten(user):
    run = user.wait(user.submit("true"))
    shutil.rmtree(run["dir"])
    assert "folder is gone" in user("fetch", status=1).stderr
    user("clean", run["id"], "--yes")
    assert json.loads(user("status", "--json").stdout) == []


def test_a_run_that_gains_a_file_while_the_question_is_open_stays(user):
    run = user.wait(user.submit("true"))
    asking = pexpect.spawn(sys.executable, ["-m", "hpckit", "clean", run["id"]], env=os.environ, timeout=120)
    asking.expect("y/N")
    Path(run["dir"], "shared/late.pt").write_text("")
    asking.sendline("y")
    asking.expect("changed since they were listed")
    asking.close()
    assert Path(run["dir"], "shared/late.pt").exists()


@pytest.mark.cluster
def test_a_folder_that_cannot_be_listed_is_not_called_fetched(slurm_user):
    run = slurm_user.wait(slurm_user.submit("mkdir locked; touch locked/model.pt; chmod 0 locked"))
    assert "can't tell" in slurm_user("clean", run["id"], "--dry-run").stdout
