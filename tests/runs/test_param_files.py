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


def test_a_resume_renews_only_the_inputs_that_it_names_and_a_rerun_notices_its_points_own(user):
    for name in ("a", "b", "extra"):
        user.write(f"../data/{name}", f"old-{name}\n")
    run = user.wait(
        user.submit("cat in extra", sweep={"d": ["a", "b"]}, inputs={"in": "../data/$d", "extra": "../data/extra"})
    )["id"]
    for name in ("b", "extra"):
        user.write(f"../data/{name}", "new\n")
    again = ("resume", run, "--from", "main", "--follow", "--set")
    assert "whether it differs between points" in user(*again, "inputs.in=../data/a", status=2).stderr
    done = user(*again, "inputs.extra=../data/extra")
    assert [line for line in done.stdout.splitlines() if line.startswith("[1]")] == ["[1] old-b", "[1] new"]
    assert "differs from the input that the run keeps; --set inputs.in=" in done.stderr
    assert ["differs from the earlier" in user("rerun", f"{run}/{n}").stderr for n in (0, 1)] == [False, True]


def test_a_wrapper_that_drops_the_params_is_named(user):
    for text, is_named in (("true", True), ('true "$@"', False)):
        user.write("run.sh", text)
        job = user.job("bash run.sh", params={"a": 1}, params_as="flags")
        assert ("run.sh never reads its arguments" in user("submit", job, "--dry-run").stderr) == is_named
