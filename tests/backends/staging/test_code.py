"""The code in a run's folder, through resumes and purges."""

from pathlib import Path

import pytest

from tests.transfer.trees import contents

pytestmark = pytest.mark.slow


def purge_what_submit_wrote(run):
    """As a site does, oldest first: every file from before the job's start."""
    folder = Path(run["dir"])
    for path in folder.parent.parent.rglob("*"):
        if path.is_file() and not (path.name.startswith("made") or folder / "steps" in path.parents):
            path.unlink()


def test_fresh_code_spares_a_checkpoint_whose_name_the_project_once_had(user):
    user.write("ckpt.pt", "old")
    user.wait(user.submit("true"))
    (user.project / "ckpt.pt").unlink()
    run = user.submit("cat ckpt.pt || { echo epoch 9 >ckpt.pt; false; }")
    user.wait(run)
    assert user("resume", run, "--fresh-code", "--follow").stdout.endswith("epoch 9\n")


def test_fresh_code_replaces_only_what_was_shipped_and_is_unchanged(user):
    for name in ("ckpt.pt", "both.yml", "stale.py", "kind", "lib/gone.py"):
        user.write(name, "shipped")
    run = user.wait(user.submit("[ $HPCKIT_ATTEMPT = 2 ] || { echo job | tee ckpt.pt both.yml new; false; }"))
    for name in ("stale.py", "kind", "lib/gone.py"):
        (user.project / name).unlink()
    (user.project / "lib").rmdir()
    for name in ("both.yml", "new", "kind/x"):
        user.write(name, "fresh")
    said = user("resume", "--fresh-code", "--follow").stderr
    assert all(name in said for name in ("own ckpt.pt", "both.yml.old1", "new.old1"))
    made = dict.fromkeys(("ckpt.pt", "both.yml.old1", "new.old1"), b"job\n")
    found = contents(Path(run["dir"], "shared"))
    del found["job.yaml"]
    assert found == made | dict.fromkeys(("both.yml", "new", "kind/x"), b"fresh") | {"kind": None}
    user("fetch", "--to", "out")
    assert contents(user.project / "out") == made


def test_resume_restores_purged_code_from_the_archive(user):
    user.write("lib/a.sh", "echo frozen")
    run = user.wait(user.submit("[ $HPCKIT_ATTEMPT = 2 ]; sh lib/a.sh; touch made"))
    Path(run["dir"], "shared/lib/a.sh").unlink()
    user.write("lib/a.sh", "echo newer")
    assert user("resume", "--follow").stdout.endswith("frozen\n")
    assert user("fetch", "--list").stdout.split()[2:] == ["made"]


def test_a_resume_is_followed_though_a_purge_took_the_count_of_attempts(user):
    run = user.wait(user.submit('echo $luck; [ "$luck" = good ]', params={"luck": "bad"}))
    for path in Path(run["dir"]).glob("steps/*/*"):
        path.unlink()
    assert user("resume", run["id"], "--set", "params.luck=good", "--follow").stdout == "good\n"


def test_half_an_archive_is_never_run(user):
    user.write("a.sh", "echo base")
    user.wait(user.submit("sh a.sh"))
    user.write("a.sh", "echo delta")
    run = user.wait(user.submit("sh a.sh"))
    Path(run["dir"], "submissions/1/code/delta.tar.gz").unlink()
    assert "--fresh-code" in user("rerun", status=1).stderr


def test_after_a_purge_the_jobs_files_are_listed_fetched_and_resumed_from(user):
    user.write("a.sh", "cat made.pt || { echo 1 | tee made.pt $HPCKIT_RUN_DIR/made.txt; false; }")
    run = user.wait(user.submit("sh a.sh"))
    purge_what_submit_wrote(run)
    listed = user("clean", run["id"], "--dry-run").stdout
    assert all(text in listed for text in ("2 files", "made.pt", "run-dir/made.txt"))
    user("fetch", "--to", user.project.parent / "out")
    assert contents(user.project.parent / "out") == {"made.pt": b"1\n", "run-dir": None, "run-dir/made.txt": b"1\n"}
    assert "--fresh-code" in user("resume", status=1).stderr
    user("resume", "--fresh-code", "--follow")


def test_a_step_runs_though_the_verdict_of_the_one_that_it_needs_is_purged(user):
    steps = {
        "a": {"command": "[ $n$HPCKIT_ATTEMPT != 11 ]", "sweep": {"n": "0..2"}},
        "b": {"command": "echo ran", "needs": ["a"]},
    }
    run = user.wait(user.submit(steps=steps))
    Path(run["dir"], "steps/a/0.state").unlink()
    user("resume", "--follow")
    assert user.log("job/b") == "ran\n"


def test_fresh_code_in_another_checkout_names_the_folder_that_it_ships(user, tmp_path):
    user.write("a.sh", "echo first")
    run, first = user.wait(user.submit("sh a.sh"))["id"], user.project
    user.project = tmp_path / "second"
    user.write("a.sh", "echo second")
    assert f"ships {first}" in user("rerun", run, "--fresh-code", "--follow").stderr
    first.rename(tmp_path / "gone")
    assert "--set code=." in user("rerun", run, "--fresh-code", status=2).stderr
    assert user("rerun", run, "--fresh-code", "--set", "code=.", "--follow").stdout == "second\n"
