"""`hpckit clean --code`, and all that brings the code back."""

import json
import os
import shutil
import socket
import sys
import time
from contextlib import closing
from pathlib import Path

import pexpect
import pytest

from hpckit import transports
from hpckit.backends.files import freeing
from hpckit.runs import index
from hpckit.runs.freeing import CodeCleanup, restore_code
from hpckit.transports.shell_session import ShellSession
from tests.user import until

pytestmark = pytest.mark.slow

FAIL_ONCE = '[ "$HPCKIT_ATTEMPT" != 1 ]'


@pytest.fixture(autouse=True)
def project(user):
    user.write("src/deep/a.py", "a = 1\n")
    user.write("src/b.py", "b = 2\n")
    user.write("conf/two words*.yaml", "lr: 1\n")
    user.write("-go.sh", "#!/bin/sh\n").chmod(0o755)
    (user.project / "latest").symlink_to("src/b.py")


def finished(user, command="true", **keys):
    run = user.wait(user.submit(command, **keys))
    return run["id"], Path(run["dir"], "shared")


def freed(user, command="true", **keys):
    run, shared = finished(user, command, **keys)
    user("clean", "--code", run, "--yes")
    assert not (shared / "src/deep").exists()
    return run, shared


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def facts(folder):
    """All that must come back: modes, and the contents and times of files and links."""
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(folder))] = status.st_mode, content, content is not False and status.st_mtime_ns
    return found


def with_program(user, home, name, text):
    """The cluster's side runs this in place of a standard program, whose path is in $real."""
    user.write(f"../bin/{name}", f"#!/bin/bash\nreal={shutil.which(name)}\n{text}\n").chmod(0o755)
    user.env["PATH"] = f"{user.project.parent}/bin:{os.environ['PATH']}"
    (home / ".bash_profile").write_text(f"PATH={user.project.parent}/bin:$PATH\n")


def test_it_lists_and_asks_and_then_frees_only_unchanged_code(user):
    run, shared = finished(user, "echo more >> src/b.py; mkdir out; echo 1 > out/model.pt; echo done")
    before = facts(shared)
    assert "no code to free" in user("clean", "--code", "--older-than", "1d").stderr
    row = user("clean", "--code", "--dry-run").stdout.splitlines()[-1].split()
    assert (row[0], row[3]) == (run, "5")
    assert "--yes" in user("clean", "--code", status=1).stderr
    assert facts(shared) == before
    assert "freed 5 files" in user("clean", "--code", "--yes").stderr
    assert names(shared) == ["out", "out/model.pt", "src", "src/b.py"]
    assert (user.status(run)["state"], user.log(run)) == ("completed", "done\n")
    assert "no code to free" in user("clean", "--code", run).stderr
    restore_code(index.get(run))
    assert facts(shared) == before


def test_code_comes_back_with_the_modes_that_it_had_whatever_its_names(user):
    for name in ("line\nbreak", "back\\slash", "sub\ndir/x", "ünï", "src/b.py\2x", "ctl\1"):
        user.write(name, "odd")
    (user.project / "empty").mkdir()
    run, shared = finished(user, "chmod 700 src/b.py; chmod 750 src/deep; chmod 555 conf; ln -- -go.sh twin")
    before = facts(shared)
    user("clean", "--code", "--yes")
    assert not {"src/b.py", "src/deep", "ünï"} & set(names(shared))
    assert {"-go.sh", "empty", "conf/two words*.yaml"} < set(names(shared))
    restore_code(index.get(run))
    assert facts(shared) == before


def test_restoring_a_run_that_was_not_freed_changes_nothing(user):
    run, shared = finished(user)
    (shared / "src/b.py").unlink()
    before = facts(shared.parent)
    restore_code(index.get(run))
    assert facts(shared.parent) == before


def test_a_file_that_changed_without_its_size_or_time_stays(user):
    _, shared = freed(user, "touch -r src/b.py t; echo 'b = 3' > src/b.py; touch -r t src/b.py")
    assert (shared / "src/b.py").read_text() == "b = 3\n"


def test_what_has_taken_a_freed_files_place_is_not_replaced(user, tmp_path):
    run, shared = freed(user)
    (shared / "-go.sh").write_text("mine")
    (tmp_path / "elsewhere").mkdir()
    (shared / "src").symlink_to(tmp_path / "elsewhere")
    restore_code(index.get(run))
    assert ((shared / "-go.sh").read_text(), names(tmp_path / "elsewhere")) == ("mine", [])
    assert (shared / "conf").is_dir()


@pytest.mark.parametrize("harm", ["base gone", "base cut", "delta gone", "listing gone"])
def test_nothing_is_freed_unless_the_archive_is_whole(user, harm):
    finished(user)
    user.write("src/b.py", "edited\n")
    run, shared = finished(user)
    code, before = shared.parent / "submissions/1/code", facts(shared)
    if harm == "base cut":
        whole = (code / "base.tar.gz").read_bytes()
        (code / "base.tar.gz").unlink()
        (code / "base.tar.gz").write_bytes(whole[:-4])
    elif harm == "base gone":
        (code / "base.tar.gz").unlink()
        shutil.rmtree(shared.parents[2] / "code")
    else:
        (code / "delta.tar.gz" if harm == "delta gone" else shared.parent / "code.listing").unlink()
    said = user("clean", "--code", run, "--yes", status=1).stderr
    assert f"{run} keeps its code" in said and ("list" if harm == "listing gone" else "archive") in said
    assert facts(shared) == before


def test_a_plain_clean_leaves_the_archive_that_a_freed_run_needs(user):
    first, _ = finished(user)
    run, shared = freed(user)
    (shared.parent / "submissions/1/code/base.tar.gz").unlink()
    (kept,) = (shared.parents[2] / "code").iterdir()
    os.utime(kept, (0, 0))
    user("clean", "--code", first, "--yes")
    user("clean", first, "--yes")
    user("clean", "--older-than", "1d", "--yes")
    restore_code(index.get(run))
    assert (shared / "src/deep/a.py").read_text() == "a = 1\n"


@pytest.mark.parametrize("fresh", ["frozen", "same", "edited"])
def test_a_resume_gets_the_code_without_what_a_job_had_deleted(user, fresh):
    run, shared = freed(user, f"cat src/b.py; echo 1 > out; {FAIL_ONCE} || {{ rm -r conf; exit 1; }}")
    if fresh == "edited":
        user.write("src/b.py", "b = 3\n")
        (user.project / "src/deep/a.py").unlink()
    said = user("resume", run, *(["--fresh-code"] if fresh != "frozen" else [])).stderr
    assert "lost" not in said and "purge" not in said
    assert user.wait(run)["state"] == "completed"
    assert user.log(run).endswith("b = 3\n" if fresh == "edited" else "b = 2\n")
    assert [(shared / name).exists() for name in ("conf", "src/deep/a.py")] == [fresh == "edited", fresh != "edited"]
    user("fetch", run, "--to", "../got")
    assert names(user.project / "../got") == ["out"]
    assert "freed" in user("clean", "--code", run, "--yes").stderr
    restore_code(index.get(run))
    assert (shared / "src/b.py").read_text() == (user.project / "src/b.py").read_text()


def test_a_sweep_is_resumed_and_run_again_and_its_points_serve_as_inputs(user):
    run, shared = freed(user, f"cat latest src/deep/a.py > out; {FAIL_ONCE}", sweep={"n": [1, 2]})
    again = json.loads(user("rerun", run, "--json").stdout)["id"]
    assert Path(user.wait(again)["dir"], "points/main/1/out").read_text() == "b = 2\na = 1\n"
    assert names(shared) == []
    user("resume", run, "--follow")
    assert "share" not in user("status", run).stderr + user.log(f"{run}/0")
    user("clean", "--code", run, "--yes")
    taker, _ = finished(user, "cat point/src/b.py", inputs={"point": f"run:{run}/points/main/0"})
    assert user.log(taker) == "b = 2\n"


@pytest.mark.parametrize(
    ("path", "command", "comes_back"),
    [
        ("src/b.py", "cat in", True),
        ("src", "cat in/b.py", True),
        ("", "cat in/src/b.py", True),
        ("links", "cat in/b", True),
        ("links/b", "cat in", True),
        ("out", "cat in/b", False),
        ("out/b", "cat in", False),
    ],
)
def test_an_input_brings_the_code_back_if_it_needs_it(user, path, command, comes_back):
    run, shared = freed(user, "mkdir out links; cp src/b.py out/b; ln -s ../src/b.py links/b; touch src/made")
    taker, _ = finished(user, command, inputs={"in": f"run:{run}/{path}"})
    assert (user.log(taker), (shared / "src/b.py").exists()) == ("b = 2\n", comes_back)


def test_a_run_that_has_a_copy_is_resumed_as_if_nothing_had_been_freed(user):
    run, shared = finished(user)
    taker, own = finished(user, f"cat in/b.py; {FAIL_ONCE}", inputs={"in": f"run:{run}/src"})
    user("clean", "--code", run, "--yes")
    assert names(shared) == []
    (own / "in/b.py").unlink()
    assert "newer" not in user("resume", taker, "--follow").stderr
    assert user.log(taker).endswith("b = 2\n")


def test_fetch_brings_the_code_back_only_for_a_pattern_or_a_link_that_needs_it(user):
    user.write("metrics.json", '{"shipped": 1}')
    run, shared = freed(user, "echo 1 > model.pt")
    assert "warning" not in user("fetch", run, "--to", "../all").stderr
    assert "src/b.py" in user("fetch", run, "*.py", "--list").stdout
    assert names(user.project / "../all") == names(shared) == ["model.pt"]
    user("fetch", run, "*.py", "*.sh", "--to", "../code")
    assert names(user.project / "../code") == ["-go.sh", "src", "src/b.py", "src/deep", "src/deep/a.py"]
    assert os.access(user.project / "../code/-go.sh", os.X_OK)
    user("fetch", run, "--to", "../again")
    assert names(user.project / "../again") == ["model.pt"]
    assert json.loads(user("results", run, "--json").stdout)[0]["metrics"] == {}
    assert "file" not in user("clean", run, "--dry-run").stdout

    run, _ = freed(user, "ln -s latest best")
    assert "file" not in user("clean", run, "--dry-run").stdout
    assert "warning" not in user("fetch", run, "--to", "../linked").stderr
    assert (user.project / "../linked/best").read_text() == "b = 2\n"


def test_results_are_still_read_through_a_link_to_a_shipped_file(user):
    user.write("conf/base.json", '{"score": 1}')
    run, _ = freed(user, "ln -s conf/base.json metrics.json")
    assert json.loads(user("results", run, "--json").stdout)[0]["metrics"] == {"score": 1}


def test_where_times_cannot_be_set_restored_code_is_still_no_output(user, own_settings):
    run, shared = freed(user, "touch out")
    with_program(user, own_settings, "touch", "exit 1")
    user("fetch", run, "b.py", "--to", "../code")
    user("fetch", run, "--to", "../all")
    assert (names(user.project / "../all"), (shared / "src/b.py").exists()) == (["out"], True)


def test_once_the_archive_is_purged_the_outputs_still_come_and_fresh_code_resumes(user):
    run, shared = freed(user, f"touch out; {FAIL_ONCE}")
    (shared.parent / "submissions/1/code/base.tar.gz").unlink()
    shutil.rmtree(shared.parents[2] / "code")
    assert "archive has been purged" in user("fetch", run, "out", "b.py", "--to", "../got", status=1).stderr
    assert (user.project / "../got/out").exists()
    taker = user.job("true", "taker.yaml", inputs={"in": f"run:{run}/src"})
    assert "archive has been purged" in user("submit", taker, status=2).stderr
    assert "--fresh-code" in user("resume", run, status=1).stderr
    user("resume", run, "--fresh-code", "--follow")
    assert (shared / "src/b.py").exists() and not (shared.parent / ".hpckit-freed").exists()


def test_runs_that_are_active_needed_or_linked_to_keep_their_code(user):
    needed, linked = finished(user), finished(user)
    taker, _ = finished(user, inputs={"in": str(linked[1] / "src")})
    active = user.submit("sleep 600", inputs={"in": f"run:{needed[0]}/src"})
    said = user("clean", "--code", "--yes").stderr
    assert f"{active} keeps its code: it is still active" in said
    assert f"{needed[0]} keeps its code: run {active} needs its files" in said
    assert f"{linked[0]} keeps its code: run {taker} links to its files" in said
    assert {path.parts[-4] for path in needed[1].parents[1].glob("*/shared/src/b.py")} == {active, needed[0], linked[0]}


def test_a_run_whose_state_is_unknown_keeps_its_code(user, tmp_path):
    run, shared = finished(user)
    long_ago = int(time.time()) - 9999
    (shared.parent / "steps/main/0.state").write_text(f"1 1 running - {long_ago} {long_ago} - host \n")
    user.env["XDG_STATE_HOME"] = str(tmp_path / "a laptop that never saw it end")
    user("status", "--cluster", "local")
    assert "unknown" in user("clean", "--code", run, "--yes", status=1).stderr
    assert (shared / "src/b.py").exists()


def test_a_run_that_is_resumed_while_the_question_is_open_keeps_its_code(user):
    run, shared = finished(user, f"{FAIL_ONCE}; sleep 600")
    asking = pexpect.spawn(sys.executable, ["-m", "hpckit", "clean", "--code", run], env=os.environ, timeout=120)
    asking.expect("y/N")
    user("resume", run)
    asking.sendline("y")
    asking.expect("still active")
    asking.close()
    assert (shared / "src/b.py").exists()


@pytest.mark.parametrize("late", ["resume", "input"])
def test_a_submission_that_comes_after_the_last_survey_keeps_the_code(user, late):
    run, shared = finished(user, FAIL_ONCE)
    if late == "resume":
        user("resume", run)
    else:
        user.submit("true", inputs={"in": f"run:{run}/src"})
    replies = freeing.free(transports.connect(None), index.get(run).profile, [freeing.EndedRun(run, 1, {})])
    assert ("still active" if late == "resume" else "needs its files") in replies[run]
    assert (shared / "src/b.py").exists()


def test_a_resume_that_starts_while_files_are_being_removed_waits_and_gets_them_back(user, own_settings, tmp_path):
    run, shared = finished(user, f"cat src/b.py; {FAIL_ONCE}")
    pause = f"touch {tmp_path}/removing; until [ -e {tmp_path}/go ]; do sleep 0.1; done"
    with_program(user, own_settings, "rm", f'[[ $* != *./src/b.py* ]] || {{ {pause}; }}; exec "$real" "$@"')
    cleaning = user.start("clean", "--code", run, "--yes")
    try:
        until((tmp_path / "removing").exists)
        resuming = user.start("resume", run)
        until((shared.parent / "submissions/2/submission.json").exists)
    finally:
        (tmp_path / "go").touch()
    assert (cleaning.wait(120), resuming.wait(120)) == (0, 0)
    assert (user.wait(run)["state"], user.log(run).count("b = 2\n")) == ("completed", 2)


@pytest.mark.parametrize("then", ["resume", "clean"])
def test_a_clean_that_is_killed_halfway_loses_nothing(user, own_settings, then):
    run, shared = finished(user, FAIL_ONCE)
    before, lock = facts(shared), shared.parent / ".hpckit-freed.lock"
    kill = f'"$real" ./src/b.py; holder=$(readlink {lock}); kill -9 "${{holder##* }}"'
    with_program(user, own_settings, "rm", f'[[ $* == *./src/b.py* ]] || exec "$real" "$@"; {kill}; exit 1')
    user("clean", "--code", run, "--yes", status=1)
    assert lock.is_symlink() and before.keys() - facts(shared).keys() == {"src/b.py"}
    (user.project / "../bin/rm").unlink()
    if then == "clean":
        user("clean", "--code", run, "--yes")
        assert names(shared) == []
    assert "lost" not in user("resume", run, "--follow").stderr
    assert facts(shared) == before


def test_the_lock_of_another_login_node_holds_until_it_is_old(user):
    run, shared = finished(user)
    lock = shared.parent / ".hpckit-freed.lock"
    lock.symlink_to(f"not-{socket.gethostname()} 1")
    assert str(lock) in user("clean", "--code", run, "--yes", status=1).stderr
    assert (shared / "src/b.py").exists()
    os.utime(lock, (0, 0), follow_symlinks=False)
    user("clean", "--code", run, "--yes")
    assert names(shared) == []


def test_more_runs_take_no_more_requests(user, monkeypatch):
    counts, ask = [], ShellSession.ask_once

    def counted(*arguments, **keywords):
        counts[-1] += 1
        return ask(*arguments, **keywords)

    monkeypatch.setattr(ShellSession, "ask_once", counted)
    for count in (1, 3):
        runs = [finished(user)[0] for _ in range(count)]
        counts.append(0)
        with closing(CodeCleanup(index.get(runs[0]).profile)) as cleanup:
            assert len(cleanup.look()) == len(cleanup.free()) == count
    assert counts[0] == counts[1]


@pytest.mark.cluster
def test_on_slurm_a_folder_that_a_job_works_in_is_spared_and_freed_code_is_resumed(slurm_user):
    user = slurm_user
    queue = "sbatch --parsable --hold --wrap true > queued"
    run, shared = finished(user, f"./-go.sh; cat src/b.py; {FAIL_ONCE} || {{ {queue}; exit 1; }}")
    before, other = facts(shared), (shared / "queued").read_text().strip()
    try:
        assert f"job {other} works in its folder" in user("clean", "--code", run, "--yes", status=1).stderr
    finally:
        user("ssh", user.env["HPCKIT_CLUSTER"], "--", "scancel", other)
    until(lambda: "freed 6 files" in user("clean", "--code", run, "--yes", status=None).stderr)
    assert names(shared) == ["queued"]
    user("fetch", run, "b.py", "--to", "../got")
    assert (user.project / "../got/src/b.py").read_text() == "b = 2\n"
    user("clean", "--code", run, "--yes")
    assert "lost" not in user("resume", run, "--follow").stderr
    assert (user.log(run).count("b = 2\n"), facts(shared)) == (2, before)
