"""`ls` and `cat`."""

import hashlib
import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def names(user, *words):
    return [entry["name"] for entry in json.loads(user("ls", *words, "--json").stdout)]


def test_names_are_those_of_fetch_and_count_from_a_points_own_folder(user, tmp_path):
    user.write("../data/x", "input")
    command = 'mkdir out; echo $n >"out/a[1].pt"; echo top >"$HPCKIT_RUN_DIR/note"'
    run = user.wait(user.submit(command, sweep={"n": [5, 6]}, inputs={"data": str(tmp_path / "data")}))["id"]
    assert names(user, run) == ["data", "job.yaml", "points", "run-dir"]
    assert names(user, run, "run-dir") == ["run-dir/note"]
    assert names(user, run, "*.pt") == [f"points/main/{n}/out/a[1].pt" for n in (0, 1)]
    assert names(user, f"{run}/1", "*.pt") == names(user, f"{run}/1", "out/a[1].pt") == ["out/a[1].pt"]
    assert names(user, f"{run}/1", "./data/") == ["data/x"]
    for part, path, text in (
        ("/1", "out/a[1].pt", "6\n"),
        ("", "points/main/0/out/a[1].pt", "5\n"),
        ("/0", "data/x", "input"),
    ):
        assert user("cat", run + part, path).stdout == text
    assert f"{run}/0" in user("cat", run, "out/a[1].pt", status=2).stderr
    assert "no plain file" in user("cat", f"{run}/0", "out", status=1).stderr
    assert "within the run's folder" in user("cat", run, "../run.json", status=2).stderr
    assert "has no *.npz" in user("ls", run, "*.npz", status=2).stderr


def test_a_job_in_place_is_read_in_its_folder(user, tmp_path):
    user.write("../work/old", "")
    run = user.wait(user.submit("echo new >new.txt", chdir=str(tmp_path / "work")))["id"]
    assert (names(user, run), names(user, run, "*.txt")) == (["new.txt", "old"], ["new.txt"])
    assert user("cat", run, "new.txt").stdout == "new\n"


def test_a_large_binary_file_comes_byte_for_byte(user):
    run = user.wait(user.submit("head -c 9000000 /dev/urandom >model; : >empty"))
    printed = user.start("cat", run["id"], "model").stdout.buffer.read()
    assert hashlib.sha256(printed).digest() == hashlib.sha256(Path(run["dir"], "shared/model").read_bytes()).digest()
    assert user("cat", run["id"], "empty", "--tail", "3").stdout == ""


def test_following_waits_for_the_file_starts_again_if_it_is_rewritten_and_ends_with_the_run(user, tmp_path):
    steps = ["echo one >log", "echo two >>log", "printf 'ONE\\nTWO\\n' >log", "echo last >>log; exit 3"]
    run = user.submit("\n".join(f"until [ -e {tmp_path}/{n} ]; do sleep 0.1; done; {it}" for n, it in enumerate(steps)))
    reader = user.start("cat", run, "log", "-f")
    for number, lines in enumerate((["one"], ["two"], ["ONE", "TWO"], ["last"])):
        (tmp_path / str(number)).touch()
        assert [reader.stdout.readline().strip() for _ in lines] == lines
    assert reader.wait(60) == 3
    assert "written anew" in reader.stderr.read()
