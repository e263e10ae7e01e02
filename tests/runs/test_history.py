"""`show`, `diff`, `fetch --code` and `annotate`."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.transfer.trees import contents

pytestmark = pytest.mark.slow


def git(folder, *words, **options):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True, **options).stdout


def shown(user, run, **options):
    return json.loads(user("show", run, "--json", **options).stdout)


def test_show_has_what_the_run_was_and_what_each_part_ran_with(user):
    user.write("a.py", "one")
    keys = {"params": {"lr": 1, "ok": 0}, "sweep": {"n": [0, 1]}, "clusters": {"local": {"retries": 0}}}
    job = user.job('echo "$@"; [ $n -le $ok ]', environment={"variables": {"A": "b"}}, **keys)
    git(user.project, "init", "-q"), git(user.project, "add", "."), git(user.project, "commit", "-qm", "x")
    run = user.wait(user("submit", job, "--set", "params.lr=2", "--time", "5m", "--", "x y").stdout.strip())["id"]
    user.write("a.py", "two")
    assert user("resume", run, "--fresh-code", "--set", "params.ok=1", "--follow", "--", "z").stdout.endswith("[1] z\n")
    first, second = shown(user, f"{run}/0"), shown(user, f"{run}/1")
    assert first["overrides"] == {"resources.time": "5m", "params.lr": "2"}
    assert second["overrides"] == first["overrides"] | {"params.ok": "1"}
    assert [(each["params"], each["args"], each["uncommitted"]) for each in (first, second)] == [
        ({"lr": "2", "ok": "0", "n": "0"}, ["x y"], []),
        ({"lr": "2", "ok": "1", "n": "1"}, ["z"], ["a.py"]),
    ]
    assert first["commit"] == git(user.project, "rev-parse", "HEAD", text=True).strip()
    (step,) = first["steps"]
    assert (step["resources"], step["environment"]) == ({"time": "5m"}, {"variables": {"A": "b"}})
    assert "Arguments: 'x y'" in user("status", f"{run}/0").stdout
    whole = user("show", run)
    assert "with changes to a.py" in whole.stdout and "ran before that change" in whole.stderr
    assert [row["fixed_params"]["ok"] for row in json.loads(user("results", run, "--json").stdout)] == ["0", "1"]
    assert "-one\n" in user("diff", f"{run}/0", f"{run}/1").stdout
    assert Path(user.project, user("fetch", f"{run}/0", "--code").stdout.strip(), "a.py").read_text() == "one"


def test_the_diff_of_the_code_is_a_patch_that_leads_from_one_runs_files_to_the_others(user, tmp_path):
    for name in ("same", "edited", "gone/x", "tool", 'odd "na\nme" é', "kind", "a b"):
        user.write(name, "one\r\ntwo\rthree")
    user.write("large", "x\n" * 200_000)
    first = user.wait(user.submit("echo changed >same; rm edited"))["id"]
    before = contents(user.project)
    assert user("diff").stderr == "No differences.\n"
    for name in ("edited", 'odd "na\nme" é', "new/x", "a b"):
        user.write(name, "one\r\nfour\n")
    user.write("empty", "")
    shutil.rmtree(user.project / "gone")
    (user.project / "tool").chmod(0o755)
    (user.project / "kind").unlink()
    (user.project / "kind").symlink_to("same")
    second = user.wait(user.submit("echo changed >same; rm edited"))["id"]  # It is sent as a delta.
    user("clean", "--code", first, "--yes")
    for run, folder in ((first, "first"), (second, "second")):
        user("fetch", run, "--code", "--to", tmp_path / folder)
    assert (contents(tmp_path / "first"), contents(tmp_path / "second")) == (before, contents(user.project))
    patches = [user.start("diff", first, *other, "--code").stdout.buffer.read() for other in ([], [second])]
    assert patches[0] == patches[1]
    git(tmp_path / "first", "apply", input=patches[0])
    assert contents(tmp_path / "first") == contents(user.project)
    assert (tmp_path / "first/tool").stat().st_mode & 0o100
    assert "edited" in user("fetch", first, "--code", "--to", tmp_path / "first", status=1).stderr
    assert (tmp_path / "first/edited").read_bytes() == b"one\r\nfour\n"
    assert (tmp_path / "first/tool").stat().st_mode & 0o100


def test_a_run_is_compared_with_its_job_file_also_in_a_second_checkout(user, tmp_path):
    user.write("data/x", "")
    run = user.wait(user.submit("true", params={"lr": "fast"}, inputs={"d": "./data"}))["id"]
    shutil.copytree(user.project, tmp_path / "other")
    assert user("diff", run, tmp_path / "other").stdout == ""
    user.job("true", params={"lr": "slow"}, inputs={"d": "./data"})
    assert "-  lr: fast\n+  lr: slow\n" in (text := user("diff", run, "--job").stdout)
    assert "diff --git" not in text


def test_a_second_checkouts_code_counts_also_below_its_job_file(user, tmp_path):
    user.write("src/a.py", "one\n")
    run = user.wait(user.submit("true", code="src"))["id"]
    shutil.copytree(user.project, tmp_path / "other")
    (tmp_path / "other/src/a.py").write_text("two\n")
    assert user("diff", run).stdout == ""
    assert user("diff", run, tmp_path / "other").stdout.endswith("+++ b/a.py\n@@ -1 +1 @@\n-one\n+two\n")


def test_a_script_that_isnt_shipped_is_compared_too(user):
    user.write("a.sh", "#!/bin/bash\necho one\n")
    run = user.wait(user.submit(script="a.sh", code=False))["id"]
    assert user("diff", run).stdout == ""
    user.write("a.sh", "#!/bin/bash\necho two\n")
    assert "-    echo one\n+    echo two\n" in user("diff", run).stdout


def test_purged_code_is_no_empty_diff(user, own_settings):
    run = user.wait(user.submit("true"))
    for archive in own_settings.rglob("*.tar.gz"):
        archive.unlink()
    user.write("new.py", "")
    for words in (["diff"], ["fetch", "--code"]):
        assert "has been purged" in user(*words, run["id"], status=1).stderr
    assert shown(user, run["id"])["steps"][0]["command"] == "true"


def test_two_laptops_changes_add_up_and_reach_a_run_that_has_long_completed(user, tmp_path):
    run = user.wait(user.submit("true", "--tag", "flag", "--note", "[why]", "--name", "one", tags=["file"]))
    assert (run["name"], run["tags"], run["note"]) == ("one", ["file", "flag"], "[why]")
    other = {"XDG_STATE_HOME": str(tmp_path / "other")}
    user("status", "--cluster", "local", env=other)
    user("annotate", "one", "--name", "two", "--untag", "file")
    with Path(run["dir"], ".hpckit-annotations").open("a") as log:
        log.write('{"tag": ["cut sh')
    user("annotate", run["id"], "--tag", "far", "--note", "", env=other)
    (found,) = json.loads(user("status", "--cluster", "local", "--tag", "far", "--json").stdout)
    assert (found["name"], found["tags"], found["note"]) == ("two", ["far", "flag"], "")
    assert shown(user, "two", env=other)["tags"] == ["far", "flag"]
    assert "no outputs" in user("fetch", "two").stderr
    assert "has no tag file" in user("annotate", "two", "--untag", "file", status=2).stderr
    assert "annotate" in user("resume", "two", "--set", "note=x", status=2).stderr
    shutil.rmtree(run["dir"])
    assert "only this machine" in user("annotate", "two", "--tag", "late").stderr
    assert user.status("two")["tags"] == ["far", "flag", "late"]
