"""A terminal for a run inside an allocation, and a shell for a run that has ended."""

import re
from pathlib import Path

import pexpect
import pytest

from tests.user import until

pytestmark = pytest.mark.cluster


@pytest.fixture(params=["slurm", "lsf", "local"])
def anywhere(request, slurm_user, cluster):
    if request.param != "slurm":
        slurm_user.env["HPCKIT_CLUSTER"] = str(cluster.add_lsf().profile) if request.param == "lsf" else "local"
    return slurm_user


def test_a_breakpoint_works_and_the_exit_status_is_the_runs(anywhere, on_terminal):
    anywhere("alloc")
    anywhere.write(
        "train.py",
        """
        import signal, time
        loss = 41
        breakpoint()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # In place of the debugger's.
        try:
            print("sleep" + "ing", flush=True)
            time.sleep(600)
        except KeyboardInterrupt:
            raise SystemExit(7)
        """,
    )
    child = on_terminal("run", "--in", "alloc", "--pty", "--", "python3", "train.py")
    child.expect(r"\(Pdb\)")
    child.sendline("p loss + 1")
    child.expect("42")
    child.sendline("c")
    child.expect("sleeping")
    child.sendintr()
    child.expect("exit code")
    child.expect(pexpect.EOF)
    run = anywhere.status("train")
    assert (run["state"], run["exit_code"]) == ("failed", child.wait()) == ("failed", 7)
    assert anywhere.status("alloc")["state"] == "running"


def test_a_run_doesnt_outlast_its_terminal(slurm_user, on_terminal):
    slurm_user("alloc")
    assert "needs a terminal" in slurm_user("run", "--in", "alloc", "--pty", "--", "true", status=2).stderr
    assert "goes with --in" in slurm_user("run", "--pty", "--", "true", status=2).stderr
    child = on_terminal("run", "--name", "lent", "--in", "alloc", "--pty", "--", "echo u''p; sleep 600")
    child.expect("up\r")
    child.kill(9)
    assert slurm_user.wait("lent")["state"] == "failed"


def test_an_open_shell_keeps_the_allocation(slurm_user):
    held = slurm_user("alloc", "--idle", "20s").stdout.strip()
    assert slurm_user("shell", held, "--", "sleep 25; echo kept").stdout == "kept\n"
    assert slurm_user.wait(held)["state"] == "completed"


def test_a_shell_opens_an_ended_points_folder_and_its_writes_stay_there(slurm_user):
    slurm_user.write("model.pt", "shipped\n")
    keys = {"environment": {"modules": ["CUDA/12.6.3"]}, "resources": {"gpus": 1}, "sweep": {"lr": ["0.1", "0.2"]}}
    steps = {"first": {"command": "true"}, "train": {"needs": "first", "command": "echo $lr >made; exit 1", **keys}}
    run = slurm_user.wait(slurm_user.submit(steps=steps))
    slurm_user("clean", "--code", "--yes", run["id"])
    command = "echo $lr $LOADED_CUDA $(cat made model.pt) ${#CUDA_VISIBLE_DEVICES}; echo mine >model.pt"
    assert slurm_user("shell", f"{run['id']}/train/1", "--", command).stdout == "0.2 12.6.3 0.2 shipped 1\n"
    assert Path(run["dir"], "shared/model.pt").read_text() == "shipped\n"
    slurm_user("fetch", run["id"])
    fetched = slurm_user.project / "hpckit-out" / run["id"] / "points/train/1"
    assert sorted(path.name for path in fetched.iterdir()) == ["made", "model.pt"]

    held = slurm_user("alloc", "--gpus", "1").stdout.strip()
    inside = slurm_user("shell", run["id"], "--in", held, "--", "echo $PWD $SLURM_JOB_ID").stdout.split()
    assert inside == [f"{run['dir']}/shared", slurm_user.status(held)["scheduler_id"]]
    until(lambda: slurm_user.status("shell")["state"] != "running")
    assert slurm_user.status(run["id"])["state"] == "failed"


def test_a_sweep_that_names_no_gpus_is_resumed_in_a_smaller_allocation(slurm_user):
    command = 'echo "[$CUDA_VISIBLE_DEVICES]"; [ "$HPCKIT_ATTEMPT" = 2 ]'
    held = slurm_user("alloc", "--gpus", "2", "--cpus", "2").stdout.strip()
    took_both = slurm_user.wait(slurm_user.submit(command, "--in", held))["id"]
    slurm_user("cancel", held)
    packed = slurm_user.wait(slurm_user.submit(command, sweep={"n": "1..2"}, points_at_once=2))["id"]
    held = slurm_user("alloc", "--gpus", "1", "--cpus", "2").stdout.strip()
    again = slurm_user("resume", packed, "--in", held, "--follow")
    assert (again.stdout.count("[]"), "the points get none" in again.stderr) == (2, True)
    again = slurm_user("resume", took_both, "--in", held, "--follow")
    assert re.fullmatch(r"\[\d\]\n", again.stdout.removeprefix("hpckit: attempt 2\n"))
    assert "had 2 GPUs from its earlier allocation" in again.stderr
