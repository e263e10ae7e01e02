"""Going on from a point, a step or another cluster."""

import json

import pytest

pytestmark = pytest.mark.slow


def rerun(user, *words):
    return user.wait(user("rerun", *words).stdout.strip())


def test_a_point_runs_again_as_it_was_but_for_the_flags_and_can_take_its_checkpoint(user):
    command = 'echo "$HPCKIT_POINT $lr $epochs $*" $(cat last 2>/dev/null); echo from-$lr >last; [ $lr != 3 ]'
    user.wait(user.submit(command, params={"epochs": 1}, sweep={"lr": [1, 2, 3]}, points_at_once=2, name="sweep"))
    done = user(
        "rerun",
        "sweep/1",
        "--set",
        "params.epochs=9",
        "--set",
        "inputs.last=run:sweep/1/last",
        "--time",
        "5m",
        "-f",
        "--",
        "x",
    )
    assert done.stdout == "1 2 9 x from-2\n"
    assert "didn't complete" not in done.stderr
    shown = json.loads(user("show", "sweep-1", "--json").stdout)
    assert (shown["params"], shown["steps"][0]["resources"]) == ({"epochs": "9", "lr": "2"}, {"time": "5m"})
    assert user("rerun", "sweep-1", "-f", "--").stdout == "1 2 9  from-2\n"
    assert user("cat", "sweep/1", "last").stdout == "from-2\n"
    assert "/2 (sweep) didn't complete" in user("submit", user.job("true", inputs={"m": "run:sweep/2/last"})).stderr


def test_a_point_that_worked_in_place_keeps_a_folder_of_its_own(user, tmp_path):
    (work := tmp_path / "work").mkdir()
    command = """cd "$HPCKIT_POINT_DIR"; echo $n >ck; echo "{\\"x\\": $n}" >metrics.json"""
    run = user.wait(user.submit(command, chdir=str(work), sweep={"n": [5, 6]}))["id"]
    again = rerun(user, f"{run}/1")["id"]
    assert list(work.iterdir()) == []
    assert json.loads(user("results", again, "--json").stdout)[0]["metrics"] == {"x": 6}
    user("fetch", again, "--to", "out")
    assert user("cat", again, "ck").stdout == (user.project / "out/ck").read_text() == "6\n"
    assert user("submit", user.job("cat m", inputs={"m": f"run:{again}/ck"}), "-f").stdout == "6\n"


def test_a_part_of_a_pipeline_comes_with_the_steps_that_it_needs(user):
    steps = {
        "make": {"command": "echo made >x"},
        "fit": {"needs": ["make"], "command": "cat x; echo $HPCKIT_POINT", "array": "3-4"},
        "last": {"needs": ["fit"], "command": "true"},
    }
    run = user.wait(user.submit(steps=steps))["id"]
    again = rerun(user, f"{run}/fit/4")
    assert [(job["step"], job["point"]) for job in again["jobs"]] == [("make", None), ("fit", 4)]
    assert user.log(f"{again['id']}/fit") == "made\n4\n"
    assert [job["step"] for job in rerun(user, f"{run}/make")["jobs"]] == ["make"]


@pytest.mark.parametrize("waits", [False, True])
def test_a_number_in_an_input_is_a_point_or_else_a_shared_folder(user, tmp_path, waits):
    command = f"""until [ -e {tmp_path}/go ]; do sleep 0.1; done
        echo own >a; mkdir -p "$HPCKIT_SHARED_DIR/1"; echo shared >"$HPCKIT_SHARED_DIR/1/b" """
    first = user.submit(command, sweep={"n": [0, 1]}, max_parallel=1)
    if not waits:
        (tmp_path / "go").touch()
        user.wait(first)
    inputs = {"a": f"run:{first}/1/a", "b": f"run:{first}/1/b", "c": f"run:{first}/main/0/a"}
    second = user.submit("cat a b c", "--after", first, inputs=inputs)
    (tmp_path / "go").touch()
    assert user.wait(second)["state"] == "completed"
    assert user.log(second).endswith("own\nshared\nown\n")


@pytest.mark.cluster
def test_a_run_moves_with_its_frozen_code_and_the_other_clusters_entries(user, cluster):
    user.env["HPCKIT_CLUSTER_PATH"] = str(cluster.profile.parent)
    user.write("word", "frozen\n")
    user.write("../data", "uploaded\n")
    user.job(file="base.yaml", params={"a": 0, "b": 0, "c": 0}, clusters={"local": {"params": {"a": "here"}}})
    keys = {"extends": "base.yaml", "inputs": {"data": "../data"}, "clusters": {"test": {"params": {"b": "there"}}}}
    first = user.submit("cat word data; echo $a $b $c; echo x >word", "-c", "local", "--set", "params.c=flag", **keys)
    user.wait(first)
    for name in ("word", "base.yaml", "job.yaml"):
        (user.project / name).unlink()
    moved = rerun(user, first, "--cluster", "test")
    assert (moved["cluster"], user.log(moved["id"])) == ("test", "frozen\nuploaded\n0 there flag\n")
    assert user.log(rerun(user, moved["id"], "--cluster", "local")["id"]) == "frozen\nuploaded\nhere 0 flag\n"
    assert user("diff", first, moved["id"], "--code").stdout == ""
    taker = user.wait(user.submit("true", "-c", "local", inputs={"w": f"run:{first}/word"}))["id"]
    assert "is on local, not on test" in user("rerun", taker, "--cluster", "test", status=2).stderr


def test_a_points_input_is_compared_with_the_one_that_it_ran_on(user):
    user.write("../data", "old")
    run = user.wait(user.submit("[ $n = 0 ] || grep new d", sweep={"n": [0, 1]}, inputs={"d": "../data"}))["id"]
    user.write("../data", "new")
    user("resume", run, "--set", "inputs.d=../data", "--follow")
    assert ["differs from the earlier" in user("rerun", f"{run}/{n}").stderr for n in (0, 1)] == [True, False]


def test_a_dry_run_is_not_advised_to_become_an_argument(user):
    assert "has no --dry-run" in user("rerun", "--dry-run", status=2).stderr
