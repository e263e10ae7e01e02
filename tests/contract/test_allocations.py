import pytest

from tests.contract.test_many_jobs import states
from tests.user import until

GATE = 'echo "on $CUDA_VISIBLE_DEVICES"; until [ -e go ]; do sleep 0.1; done'


def hold(user, *flags):
    return user("alloc", "--time", "30m", *flags).stdout.strip()


@pytest.mark.needs("steps", "gpus")
def test_runs_share_an_allocations_gpus_and_wait_their_turn(user, site):
    held = hold(user, "--gpus", "2")
    first, second, third = (user.submit(GATE, "--in", held, resources={"gpus": 1}) for _ in range(3))
    assert "has 2" in user("run", "--in", held, "--gpus", "3", "--", "true", status=2).stderr
    user.await_log(first, "on")
    user.await_log(second, "on")
    assert user.log(first) != user.log(second)
    assert user("run", "--in", held, "--gpus", "0", "-f", "--", 'echo "[$CUDA_VISIBLE_DEVICES]"').stdout == "[]\n"
    waiting = user.status(third)
    assert (waiting["state"], waiting["reason"]) == ("pending", "waits for its turn")
    assert waiting["scheduler_id"] == user.status(held)["scheduler_id"]

    user("cancel", first)
    user.await_log(third, "on")
    assert user.log(first).startswith(user.log(third))  # Its shell may have told of the signal.
    site.shell(f"touch {user.status(second)['dir']}/shared/go")
    assert [user.wait(run)["state"] for run in (first, second)] == ["cancelled", "completed"]

    whole = user.submit("true", "--in", held)
    user("cancel", held)
    for run in (third, whole):
        assert user.wait(run)["state"] == "cancelled"
    assert "takes no more runs" in user("run", "--in", held, "--", "true", status=1).stderr


@pytest.mark.needs("steps")
def test_each_run_has_fresh_code_and_its_own_environment_and_the_allocation_ends_when_idle(user):
    held = hold(user, user.job("unused", "held.yaml", environment={"variables": {"ONLY_THERE": "1"}}), "--idle", "15s")
    job = user.job('cat word; echo "[${ONLY_THERE-}]"; exit "$(cat word)"')
    for word in (0, 4):
        user.write("word", f"{word}\n")
        assert user("submit", job, "--in", "alloc", "--follow", status=word).stdout == f"{word}\n[]\n"
    user.write("word", "0\n")
    user("resume", "job", "--in", held, "--fresh-code", "--follow")
    assert user.wait(held)["state"] == "completed"
    assert "nothing has used this allocation for 15s" in user.log(held)
    assert user.status("job")["state"] == "completed"


@pytest.mark.needs("steps")
def test_a_pipeline_with_a_sweep_runs_inside_and_a_runs_time_limit_holds(user):
    held = hold(user, "--cpus", "2")
    steps = {
        "make": {"command": "sleep 1; echo $n >n.txt", "sweep": {"n": "1..4"}, "points_at_once": 2},
        "join": {"needs": "make", "command": 'cat "$HPCKIT_RUN_DIR"/points/make/*/n.txt'},
        "hang": {"needs": "join", "command": "sleep 600", "resources": {"time": "2s"}},
        "never": {"needs": "hang", "command": "true"},
    }
    run = user.submit(None, "--in", held, steps=steps)
    assert "in the same place" in user("run", "--after", run, "--", "true", status=2).stderr
    assert states(user.wait(run)) == ["completed"] * 5 + ["timeout", "cancelled"]
    assert user.log(f"{run}/join") == "1\n2\n3\n4\n"
    until(lambda: user("run", "--in", held, "--cpus", "2", "-f", "--", "echo free").stdout == "free\n")
