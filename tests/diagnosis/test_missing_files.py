"""Real jobs on this machine that miss a file which the user has."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from hpckit.runs import explaining, index, missing_files


@pytest.fixture
def user(user):
    user.env["HPCKIT_CLUSTER"] = "local"
    return user


def why(user, run):
    user.wait(run)
    return json.loads(user("why", run, "--json").stdout)


def test_why_says_why_a_file_was_not_shipped(user):
    subprocess.run(["git", "init", "-q", user.project], check=True)
    user.write(".gitignore", "data/\nwandb/\n")
    for name in ("data/a.csv", "data/load.py", "wandb/log", "big.bin", "../beside.csv", ".env", "raw/b", "sub/here"):
        user.write(name, "")
    (user.project / "link.csv").symlink_to("data/a.csv")
    read = f"{sys.executable} -c 'import sys; open(sys.argv[1])'"
    user.write("load.py", "import data.load")
    run = user.submit(f"{read} data/a.csv", code={"exclude": ["*.bin"]}, inputs={"given": "./raw"})
    user.write("late.csv", "")
    user.write("sub/here", "edited")
    (found,) = why(user, run)
    assert found["cause"] == "data/a.csv is on this machine, but wasn't shipped: git ignores it"
    assert "`code: {include: [data/a.csv]}`, or for data `inputs: {data/a.csv: ./data/a.csv}`" in found["fix"]
    assert found["evidence"][-1].startswith("FileNotFoundError")

    record = index.get(run)

    def cause(path, **changes):
        found = missing_files.explain(replace(record, **changes), explaining._plan_of(record), record.jobs[0], [path])
        return found and found.cause

    assert cause("big.bin").endswith("code.exclude names it")
    assert "outside the code folder" in cause("../beside.csv")
    assert cause("late.csv").endswith("it was made after the submit")
    assert cause(".env").endswith("it may hold secrets")
    assert cause("raw/b").endswith("gives it to the job as given/b")
    assert cause("link.csv").endswith("git ignores it")
    assert cause("data/*.py") == "data is on this machine, but wasn't shipped: git ignores it"
    assert "lies elsewhere" in cause(str(user.project / "load.py"), dir="/on/another/machine")
    for path in ("nowhere.csv", "load.py", "sub/here", "wandb/*.py", "given/c", "/etc/passwd", "x" * 5000):
        assert cause(path) is None, path

    for keys in ({"code": {"include": ["data/a.csv"]}}, {"inputs": {"data/a.csv": "./data/a.csv"}}):
        assert user.wait(user.submit(f"{read} data/a.csv", **keys))["state"] == "completed"


def test_a_point_is_told_that_outputs_kept_an_earlier_steps_file_from_it(user):
    def step(command):
        return {"needs": ["fit"], "command": command, "sweep": {"seed": [1]}}

    steps = {
        "fit": {"command": "touch model.pt"},
        "withheld": step("cat model.pt"),
        "never_made": step("cat other.pt"),
        "advised": step("cat $HPCKIT_SHARED_DIR/model.pt"),
    }
    found = {each["part"].split("/")[1]: each for each in why(user, user.submit(steps=steps, outputs=["*.pt"]))}
    assert found.keys() == {"withheld", "never_made"}
    assert "model.pt is in the run's shared folder, but `outputs` names it" in found["withheld"]["cause"]
    assert "$HPCKIT_SHARED_DIR/model.pt" in found["withheld"]["fix"]
    assert "`outputs`" not in found["never_made"]["cause"]
