"""Params in inputs and outputs, in real runs on this machine."""

import re

import pytest

pytestmark = pytest.mark.slow


def fetched(user, run, to="got"):
    done = user("fetch", run, "--to", to)
    root = user.project / to
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.rglob("*") if path.is_file()}, done


def test_each_point_reads_its_own_input_and_has_its_own_outputs_fetched(user, tmp_path):
    for name in ("a", "b c"):
        user.write(f"data/{name}/x", f"folder {name}\n")
        (tmp_path / f"{name}.txt").write_text(f"file {name}\n")
    user.write("ckpt/shipped", "")
    user.write("sets.csv", "set\na\nb c\n")
    user.write("base.yaml", "outputs: [ckpt/$set/]\npoints_per_job: 4")
    run = user.submit(
        'mkdir -p "ckpt/$set" ckpt/a && touch ckpt/a/stray && cat data/x one.txt > "ckpt/$set/seen"',
        extends="base.yaml",
        sweep_file="sets.csv",
        sweep={"seed": [0, 1]},
        inputs={"data": "./data/$set", "one.txt": f"{tmp_path}/$set.txt"},
    )
    assert user.wait(run)["state"] == "completed", user.log(f"{run}/0")
    files, done = fetched(user, run)
    assert {name: text for name, text in files.items() if not re.fullmatch(".*/[01]/ckpt/a/stray", name)} == {
        f"points/main/{point}/ckpt/{name}/seen": f"folder {name}\nfile {name}\n"
        for point, name in enumerate(["a", "a", "b c", "b c"])
    }
    assert "warning" not in done.stderr
    (user.project / "sets.csv").unlink()
    (user.project / "base.yaml").unlink()
    user("rerun", run)
    again = user.wait("job")
    assert again["id"] != run
    assert fetched(user, again["id"], "again")[0] == files


def test_shipped_code_cannot_pass_for_a_points_input(user):
    user.write("data/x", "shipped")
    job = user.job("cat data/x", sweep={"k": ["usr", "etc"]}, inputs={"data": "/$k"})
    assert "the code has a file of that name too" in user("submit", job, status=2).stderr


def test_in_place_a_point_fetches_only_its_own(user, tmp_path):
    (tmp_path / "work").mkdir()
    run = user.submit('echo "$k" > "$k.txt"', chdir=str(tmp_path / "work"), sweep={"k": ["a", "b"]}, outputs="$k.txt")
    user.wait(run)
    files, done = fetched(user, f"{run}/1")
    assert files == {"b.txt": "b\n"}
    assert "made nothing" not in done.stderr


def test_a_changed_param_changes_the_input_of_a_rerun_or_resume(user):
    maker = user.submit("echo one > 1.txt; echo two > 2.txt", name="maker")
    user.wait(maker)
    for number in (1, 2):
        user.write(f"local{number}", f"local {number}\n")
    keys = {"params": {"k": 1, "to": "x"}, "inputs": {"a": "run:maker/$k.txt", "b": "./local$k"}, "outputs": "$to"}
    run = user.submit("cat a b; false", code=False, **keys)
    user.wait(run)
    user("rerun", run, "--set", "params.k=2")
    assert "two\nlocal 2" in user.log(user.wait("job")["id"])
    assert "that `outputs` uses" in user("resume", run, "--set", "params.to=y", status=2).stderr
    user("resume", run, "--set", "params.k=2")
    user.wait(run)
    assert "two\nlocal 2" in user.log(run)
