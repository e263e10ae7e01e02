"""Points that follow each other within moments get the same folders as any others, and leave as little."""

import os
from pathlib import Path

import pytest

from tests.contract.test_many_jobs import states
from tests.user import until

pytestmark = pytest.mark.slow
ACTS = [
    "true",
    "true",
    "echo more >>a.txt",
    "rm a.txt",
    "touch -r a.txt b.txt && mv b.txt a.txt",
    "rm a.txt && mkfifo a.txt",
    "echo made >results/r && ln -s a.txt best",
    "true",
    'sleep 0.1; echo new >"$HPCKIT_SHARED_DIR/c.txt"',
    "cp c.txt saw-c",
    'sleep 0.1; echo AA >"$HPCKIT_SHARED_DIR/b.txt"',
    "cp b.txt saw-b",
    "true",
]


def tree(folder):
    def describe(path):
        return f"-> {path.readlink()}" if path.is_symlink() else path.read_text() if path.is_file() else path.is_dir()

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def test_their_folders_end_up_as_those_of_points_with_a_job_each(user):
    for name, text in {
        "a.txt": "a\n",
        "b.txt": "b\n",
        "src/x.py": "",
        "odd & name": "",
        "results/.gitkeep": "",
    }.items():
        user.write(name, text)
    job = user.job('eval "$act"', sweep={"act": ACTS}, max_parallel=1, code={"exclude": ["job.yaml"]})
    runs = [user.wait(user("submit", job, "--set", f"points_per_job={count}").stdout.strip()) for count in (1, 99)]
    assert states(runs[0]) == states(runs[1]) == ["completed"] * len(ACTS)
    until(lambda: not any(path for run in runs for path in Path(run["dir"]).glob("steps/main/*.copies")))
    alone, quick = (tree(Path(run["dir"], "points/main")) for run in runs)
    # A copy is checked a moment after its point's end, and stays if the shared file has changed by then.
    assert {path: it for path, it in quick.items() if path[-5:] != "b.txt"} == {
        path: it for path, it in alone.items() if path[-5:] != "b.txt"
    }
    assert (quick["2/a.txt"], quick["4/a.txt"], quick["9/saw-c"], quick["11/saw-b"]) == (
        "a\nmore\n",
        "b\n",
        "new\n",
        "AA\n",
    )
    assert Path(runs[1]["dir"], "shared/a.txt").read_text() == "a\n"


@pytest.mark.parametrize("keys", [{}, {"points_at_once": 2}])
def test_a_finished_point_takes_at_most_four_inodes(user, keys):
    for number in range(16):
        user.write(f"file{number}", "x")
        user.write(f"folder{number}/x", "x")

    def inodes(count):
        run = user.wait(user.submit("cat file3 folder3/x", sweep={"n": f"1..{count}"}, **keys))
        folder = Path(run["dir"])
        user("logs", "-f", run["id"])
        until(lambda: not [*folder.glob("steps/main/*.copies"), *folder.glob("submissions/1/0/turns.*")])
        assert (folder / f"points/main/{count - 1}/file3").read_text() == "x"
        return len({os.lstat(path).st_ino for path in folder.rglob("*")})

    assert inodes(12) - inodes(2) <= 4 * 10


def test_what_a_quick_point_leaves_running_is_ended_and_named(user):
    command = '[ $n != 3 ] || { setsid sleep 600 & echo $! >../../../pid; }; cd "$HPCKIT_LOCAL_DIR"; touch $n; ls'
    run = user.wait(user.submit(command, sweep={"n": "0..5"}, points_at_once=2))
    assert ["sleep" in job["reason"] for job in run["jobs"]] == [n == 3 for n in range(6)]
    assert not Path("/proc", Path(run["dir"], "pid").read_text().strip(), "cwd").exists()
    assert user.log(run["id"]) == "".join(f"[{n}] {n}\n" for n in range(6))


def test_copies_that_were_cut_short_dont_pass_for_the_points_own(user):
    user.write("data.txt", "whole\n")
    run = user.wait(user.submit('cat data.txt; [ "$HPCKIT_ATTEMPT" = 2 ]', sweep={"n": "0..1"}, points_per_job=2))
    own = Path(run["dir"], "points/main/1/data.txt")
    own.unlink()
    own.write_text("who")
    Path(run["dir"], "steps/main/1.copies").write_text("c 755 0 1.0 .\0\0f 644 6 1.0 ./data.txt\0\0")
    assert user("resume", "--follow").stdout == "[0] whole\n[1] whole\n"


def test_points_that_start_together_each_get_their_own_nested_outputs(user):
    for number in range(6):
        user.write(f"e{number}/results/old", "shipped")
    command = 'for folder in e?; do echo $n >"$folder/results/r"; done'
    for _ in range(3):
        run = user.wait(user.submit(command, sweep={"n": "0..7"}, points_at_once=8, outputs=["results/"]))
        assert states(run) == ["completed"] * 8
        assert not list(Path(run["dir"], "shared").rglob("r"))


def test_a_point_is_not_blamed_for_another_whose_folder_refuses_its_links(user):
    command = "case $n in 1) chmod 555 . ;; 3) echo 'x: Permission denied' >/proc/$PPID/fd/2 ;; 4) exit 9 ;; esac"
    run = user.wait(user.submit(command, sweep={"n": "0..5"}, points_per_job=6))
    assert "Permission denied" not in user("why", f"{run['id']}/4").stdout
    until(Path(run["dir"], "points/main/5/job.yaml").is_symlink)


def test_a_folder_that_cant_be_set_up_says_why(user):
    command = '[ $n = 1 ] || : >"$HPCKIT_RUN_DIR/points/main/1"'
    run = user.wait(user.submit(command, sweep={"n": "0..1"}, points_per_job=2))
    assert run["reason"].startswith("its folder can't be set up: ")
    assert "points/main/1" in run["reason"]


def test_a_cancel_that_cuts_the_copying_short_is_no_failure_and_loses_no_copy(user, tmp_path):
    """The stand-in for cp is held up until the cancel, and then ends as if by its signal."""
    user.write("data.txt", "whole\n")
    waits = "until [ -e $HPCKIT_RUN_DIR/cancelled ]; do sleep 0.1; done"
    slow = f"if mkdir {tmp_path}/held 2>/dev/null; then {waits}; exit 143; fi"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cp").write_text(f'#!/bin/sh\n[ -z "$HPCKIT_RUN_DIR" ] || {slow}\nexec /bin/cp "$@"\n')
    (tmp_path / "bin/cp").chmod(0o755)
    user.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    run = user.submit("cat data.txt", sweep={"n": "0..1"}, points_per_job=2)
    until((tmp_path / "held").exists)
    user("cancel", f"{run}/0")
    until(lambda: Path(user.status(run)["dir"], "steps/main/1.log").exists())
    assert states(user.wait(run)) == ["cancelled", "completed"]
    assert user("resume", run, "--follow").stdout == "[0] whole\n"
