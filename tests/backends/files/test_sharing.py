"""A sweep's points and the files that they start with."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpckit.backends.files.sharing import Patterns
from hpckit.transfer import sources
from tests.transfer.trees import contents
from tests.user import until

THREE = {"n": "0..2"}


def fetched(user, run):
    user("fetch", run, "--to", user.project.parent / run)
    return {name: data for name, data in contents(user.project.parent / run).items() if data is not None}


def each_point(name, start=b"", step="main"):
    return {f"points/{step}/{n}/{name}": start + b"%d\n" % n for n in range(3)}


@pytest.mark.slow
def test_each_point_changes_its_own_copy_of_a_shipped_file(user):
    for name in ("model.pt", "-odd\nname", "step3.pt"):
        user.write(name, "start ")
    (user.project / "last.pt").symlink_to("step3.pt")
    run = user.wait(user.submit("echo $n >>model.pt; echo $n >>last.pt; echo $n >>./-odd*", sweep=THREE))
    names = ("model.pt", "step3.pt", "-odd\nname")
    assert fetched(user, run["id"]) == {k: v for name in names for k, v in each_point(name, b"start ").items()}
    assert Path(run["dir"], "shared/model.pt").read_text() == "start "


@pytest.mark.slow
def test_a_shipped_link_leads_to_the_points_own_file_after_its_end_and_gives_way_to_fresh_code(user):
    for name in ("model.pt", "other.pt"):
        user.write(name, f"shipped {name}\n")
    (user.project / "checkpoints").mkdir()
    (user.project / "best.pt").symlink_to("model.pt")
    (user.project / "ck").symlink_to("checkpoints")
    steps = {
        "train": {"command": "echo $n | tee model.pt >ck/last", "sweep": THREE},
        "eval": {"needs": ["train"], "command": "cat ../points/train/1/{best.pt,ck/last}"},
    }
    run = user.wait(user.submit(steps=steps))["id"]
    assert user.log(f"{run}/eval") == "1\n1\n"
    assert fetched(user, run) == each_point("model.pt", step="train") | each_point("checkpoints/last", step="train")
    user("fetch", f"{run}/train/1", "best.pt", "--to", user.project.parent / "named")
    assert (user.project.parent / "named/points/train/1/best.pt").read_text() == "1\n"
    taken = user("submit", user.job("cat m", inputs={"m": f"run:{run}/points/train/2/best.pt"}), "--follow")
    assert taken.stdout == "2\n"
    (user.project / "best.pt").unlink()
    (user.project / "best.pt").symlink_to("other.pt")
    assert "shipped other.pt\n" in user("resume", run, "--from", "train", "--fresh-code", "--follow").stdout


@pytest.mark.cluster
@pytest.mark.parametrize("points_per_job", [1, 3])
@pytest.mark.parametrize("who", ["user", "slurm_user"])  # The first may be root.
def test_a_later_steps_write_into_a_points_folder_lands_there_and_gives_way_to_fresh_code(request, who, points_per_job):
    user = request.getfixturevalue(who)
    user.write("A", "shipped\n")
    steps = {
        "gen": {"command": "true", "sweep": THREE, "points_per_job": points_per_job},
        "later": {"needs": ["gen"], "command": "chmod -R u+w ../points/gen/1; echo more >>../points/gen/1/A"},
    }
    run = user.wait(user.submit(steps=steps))
    assert run["state"] == "completed"
    assert [Path(run["dir"], name, "A").read_text() for name in ("shared", "points/gen/0", "points/gen/2")] == [
        "shipped\n"
    ] * 3
    assert fetched(user, run["id"]) == {"points/gen/1/A": b"shipped\nmore\n"}
    user.write("A", "fresh\n")
    again = ("--from", "gen", "--fresh-code", "--set", "steps.gen.command=cat A", "--set", "steps.later.command=true")
    assert user("resume", run["id"], *again, "--follow").stdout.count("] fresh\n") == 3
    assert fetched(user, run["id"])["points/gen/1/A.old1"] == b"shipped\nmore\n"


@pytest.mark.cluster
@pytest.mark.parametrize("points_per_job", [1, 3])
def test_a_later_step_can_copy_move_and_pack_a_large_file_that_points_share_but_not_write_to_it(
    slurm_user, points_per_job
):
    user, size = slurm_user, 5 << 20
    pick = """cd ../points/gen; stat -c %i ?/A | uniq | wc -l; cp -r 0 "$HPCKIT_SHARED_DIR/best"
        tar -cf - 2/A | tar -xOf - | wc -c; mv 1/A 1/B; echo x >>2/A"""
    steps = {
        "make": {"command": f"truncate -s {size} A"},
        "gen": {"needs": ["make"], "command": "[ $HPCKIT_ATTEMPT = 1 ] || echo >>A", "sweep": THREE},
        "pick": {"needs": ["gen"], "command": pick},
    }
    run = user.wait(user.submit(steps=steps, points_per_job=points_per_job, code=False))["id"]
    assert user.log(f"{run}/pick").startswith(f"1\n{size}\n")
    assert "read-only" in user("why", run).stdout and "may have overwritten" not in user("status", run).stderr
    assert fetched(user, run) == dict.fromkeys(("A", "best/A", "points/gen/1/B"), bytes(size))
    user("shell", f"{run}/gen/0", "--", "sh", "-c", "echo mine >>A")
    assert [len(user("cat", f"{run}/gen/{n}", "A").stdout) - size for n in (0, 2)] == [5, 0]
    user("resume", run, "--from", "gen", "--set", "steps.pick.command=true", "--follow")
    assert len(user("cat", f"{run}/gen/2", "A").stdout) == size + 1


@pytest.mark.slow
@pytest.mark.parametrize("points_per_job", [1, 3])
def test_an_ended_point_shows_the_files_that_it_ran_with(user, points_per_job):
    for name in ("A", "B", "tool"):
        user.write(name, "one")
    command = '[ $n != 0 ] || chmod +x tool; [ $n != 2 ] || [ "$HPCKIT_ATTEMPT" = 2 ]'
    run = user.wait(user.submit(command, sweep=THREE, points_per_job=points_per_job))
    stamp = (user.project / "A").stat()
    os.utime(user.write("A", "two"), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    (user.project / "B").unlink()
    user("resume", run["id"], "--fresh-code", "--follow")
    until(lambda: not list(Path(run["dir"]).glob("steps/main/*.copies")))
    points = Path(run["dir"], "points/main")
    assert [(points / name).read_text() for name in ("1/A", "1/B", "2/A")] == ["one", "one", "two"]
    assert not os.path.lexists(points / "2/B")
    assert [os.access(points / f"{n}/tool", os.X_OK) for n in range(3)] == [True, False, False]
    assert list(fetched(user, run["id"])) == ["points/main/0/tool"]


@pytest.mark.cluster
def test_points_keep_their_own_of_an_earlier_steps_file_and_one_too_large_is_read_only(slurm_user):
    user = slurm_user
    steps = {
        "make": {"command": "printf base >model.pt; truncate -s 2G large.bin"},
        "tune": {"needs": ["make"], "command": "echo $n >>model.pt; ! echo $n >>large.bin || exit", "sweep": THREE},
        "last": {"needs": ["tune"], "command": "wc -c <large.bin; : >large.bin"},
    }
    run = user.wait(user.submit(steps=steps))
    assert run["state"] == "completed"
    assert "read-only: large.bin" in user.log(f"{run['id']}/tune/0")
    assert user.log(f"{run['id']}/last") == f"{2**31}\n"
    assert fetched(user, run["id"]) == {
        "model.pt": b"base",
        "large.bin": b"",
        **each_point("model.pt", b"base", "tune"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "folder"),
    [
        ("{results,plots}/", "plots"),
        ("./res*/**", "results"),
        ("results/", "exp/results"),
        ("exp/*/r.txt", "exp/results"),
    ],
)
def test_every_form_of_outputs_gives_each_point_its_own_folder(user, output, folder):
    user.write(f"{folder}/README", "")
    user.write("exp/code.sh", f"echo $n >{folder}/r.txt")
    submitted = user("submit", user.job("sh exp/code.sh", sweep=THREE, outputs=[output]))
    run = user.wait("job")["id"]
    assert fetched(user, run) == each_point(f"{folder}/r.txt")
    assert "share" not in submitted.stderr + user("status", run).stderr


@pytest.mark.slow
def test_submit_and_status_name_a_folder_that_points_share_and_write_to(user):
    for name in ("logs/old.txt", "mine/a/.gitkeep", "out/.gitkeep", "models/net.py", "conf/a.yml", "late/a.yml"):
        user.write(name, "")
    steps = {
        "fit": {"command": "sleep 0.1; echo $n >logs/out.txt", "sweep": THREE},
        "sum": {"needs": ["fit"], "command": "sleep 0.1; echo >late/sum.txt"},
    }
    assert "`outputs`: [logs/, mine/]" in user("submit", user.job(steps=steps)).stderr
    user.wait("job")
    for words in (["job"], []):
        assert re.search(r"logs/out.txt.*\n.*`outputs`: \[logs/\]", user("status", *words).stderr)


@pytest.mark.slow
def test_following_names_a_write_that_reaches_the_shared_folder_by_a_resolved_path(user):
    user.write("src/train.sh", 'sleep 0.1; echo $n >"$(dirname "$(realpath "$0")")/../model.pt"')
    said = user("submit", user.job("sh src/train.sh", sweep=THREE), "--follow").stderr
    assert re.search(r"such as model.pt.*\n.*resolved", said)


@pytest.mark.slow
def test_a_killed_points_copies_are_no_outputs_and_give_way_to_fresh_code(user):
    user.write("train.sh", "echo $n >ckpt; echo started; sleep 600")
    user.write("ckpt", "shipped")
    run = user.submit("sh train.sh", sweep={"n": "0..0"})
    user.await_log(run, "started")
    assert set(fetched(user, run)) == {"points/main/0/ckpt"}
    user("cancel", run)
    user.wait(run)
    user.write("train.sh", "cat ckpt")
    user("resume", run, "--fresh-code")
    assert user.wait(run)["state"] == "completed"
    assert user.log(run).endswith("0\n")


@pytest.mark.slow
def test_a_point_never_writes_through_the_link_to_a_file_that_is_no_longer_shipped(user):
    user.write("ckpt", "shipped")
    run = user.submit('[ "$HPCKIT_ATTEMPT" = 2 ]; echo $n >ckpt', sweep=THREE)
    user.wait(run)
    (user.project / "ckpt").unlink()
    user("resume", run, "--fresh-code", "--follow")
    assert fetched(user, run) == each_point("ckpt")


@pytest.mark.slow
def test_what_a_point_made_of_a_shared_file_or_input_moves_aside_only_once_that_has_changed(user):
    user.write("data/raw", "raw1\n")
    user.write("ckpt", "shipped\n")
    fit = (
        "[ -e data/cache ] || cat data/raw >data/cache; cat feat data/cache ckpt | xargs; echo own | tee -a feat >>ckpt"
    )
    steps = {
        "prep": {"command": "echo feat$v >feat"},
        "fit": {"needs": ["prep"], "command": fit, "sweep": {"n": "0..0"}, "outputs": ["data/"]},
    }
    run = user.wait(user.submit(steps=steps, params={"v": 1}, inputs={"data": "./data"}))
    assert "feat1 own raw1 shipped own\n" in user("resume", "--from", "prep", "--fresh-code", "--follow").stdout
    user.write("data/raw", "raw2\n")
    changes = ("--set", "params.v=2", "--set", "inputs.data=./data")
    log = user("resume", "--from", "prep", "--fresh-code", *changes, "--follow").stdout
    assert all(text in log for text in ("feat2 raw2 shipped own own\n", "feat.old1", "data.old1"))
    assert Path(run["dir"], "points/fit/0/feat.old1").read_text() == "feat1\nown\nown\n"


@pytest.mark.slow
def test_a_file_that_a_point_has_moved_does_not_come_back_after_a_cancel(user, tmp_path):
    slow = tmp_path / "bin/cmp"  # So that the cancel's next TERM comes while the copies are compared.
    slow.parent.mkdir()
    slow.write_text(f'#!/bin/sh\nsleep 1\nexec {shutil.which("cmp")} "$@"\n')
    slow.chmod(0o755)
    user.env["PATH"] = f"{slow.parent}:{os.environ['PATH']}"
    user.write("untouched", "")
    user.write("start", "0\n")
    train = "[ $HPCKIT_ATTEMPT = 2 ] || { echo 500 >ckpt; echo saved; sleep 600; }"
    command = f"[ ! -e start ] || mv start ckpt; cat ckpt; {train}"
    run = user.submit(command, sweep={"n": "0..0"})
    user.await_log(run, "saved")
    user("cancel", run)
    user.wait(run)
    until(lambda: not list(Path(user.status(run)["dir"]).glob("steps/*/*.copies")))
    assert user("resume", run, "--follow").stdout.endswith("500\n")


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [{}, {"ckpt": "./ckpt"}])
def test_points_keep_their_checkpoints_when_a_resume_makes_a_shared_folder_their_own(user, inputs):
    user.write("ckpt/last", "")
    command = "echo $HPCKIT_ATTEMPT >>ckpt/$n; [ $HPCKIT_ATTEMPT != 3 ] || echo $n >>ckpt/last; xargs <ckpt/$n"
    run = user.wait(user.submit(command, sweep={"n": "0..1"}, inputs=inputs))
    user("resume", "--from", "main", "--set", "outputs=[ckpt/]", "--follow")
    assert "[1] 1 2 3\n" in user("resume", "--from", "main", "--follow").stdout
    assert contents(Path(run["dir"], "shared/ckpt")) == {"last": b"", "0": b"1\n", "1": b"1\n"}


@pytest.mark.slow
def test_outputs_hide_no_code_in_silence(user):
    user.write("models/net.py", "")
    user.write("lib/results/plot.py", "code")
    shown = user("submit", user.job("cat lib/results/*", sweep={"n": "0..0"}, outputs=["models/", "results/"]), "-f")
    assert ("an empty models/," in shown.stderr, shown.stdout) == (True, "code")


NAMES = st.sampled_from(["a", "b.c", "a+b", "(x)", "a b", "ab", "$a", "^"])
STEPS = st.one_of(NAMES, st.sampled_from(["a*", "?b", "[!a]*", "{a,b.c}", "*.c", "[a-c]b"]))


@settings(max_examples=150)
@given(st.lists(STEPS, min_size=1, max_size=3), st.lists(NAMES, min_size=1, max_size=3), st.booleans(), st.booleans())
def test_bash_takes_the_same_paths_for_outputs_as_fetch_does(steps, names, only_folders, is_folder):
    output, path = "/" + "/".join(steps) + "/" * only_folders, "/".join(names)
    words = ["bash", "-c", "[[ $1 =~ $2 ]]", "bash", path + "/" * is_folder, Patterns.of([output]).outputs]
    expected = bool(sources.rules([output]).match(path, is_folder))
    assert subprocess.run(words, check=False).returncode == (0 if expected else 1)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"sweep": {"n": "0..1"}}])
def test_fetch_names_the_links_that_a_job_made_to_places_outside_the_run(user, tmp_path, keys):
    (tmp_path / "scratch").mkdir()
    (user.project / "shipped").symlink_to("/usr")
    user.write("../data/a", "a")
    inputs = {"uploaded": "../data", "there": str(tmp_path / "scratch")}
    command = f"echo 1 >made; ln -s {tmp_path}/scratch/model.pt best.pt"
    run = user.wait(user.submit(command, inputs=inputs, **keys))["id"]
    said = user("fetch", run, "--to", tmp_path / "all").stderr
    named = re.findall(r"^ +(\S+)$", said.partition("these links lead out of the run's folder")[2], re.MULTILINE)
    assert named == ([f"points/main/{n}/best.pt" for n in range(2)] if keys else ["best.pt"])
    assert "lead out" not in user("fetch", run, "made", "--to", tmp_path / "one").stderr


@pytest.mark.slow
def test_fetch_names_no_link_that_outputs_leave_out(user):
    command = "mkdir out; echo 1 >out/made; for name in out/best.pt out/cache.tmp other; do ln -s /usr $name; done"
    run = user.wait(user.submit(command, outputs=["out/", "!*.tmp"]))["id"]
    said = user("fetch", run, "--to", user.project.parent / "all").stderr
    assert "out/best.pt" in said
    assert "cache.tmp" not in said
    assert "other" not in said
