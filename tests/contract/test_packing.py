import pytest

from tests.contract.test_many_jobs import states

# Each point holds a folder named after its GPU, and the first ones wait until all of them have started.
SIDE_BY_SIDE = """
    mkdir "$HPCKIT_SHARED_DIR/.gpu$CUDA_VISIBLE_DEVICES"
    touch "$HPCKIT_SHARED_DIR/.began$n"
    until [ -e "$HPCKIT_SHARED_DIR/.began0" ] && [ -e "$HPCKIT_SHARED_DIR/.began1" ]; do sleep 0.1; done
    echo "$n" >>out.txt
    echo "$CUDA_VISIBLE_DEVICES"
    rmdir "$HPCKIT_SHARED_DIR/.gpu$CUDA_VISIBLE_DEVICES"
"""


@pytest.mark.needs("steps", "gpus")
def test_points_run_side_by_side_in_one_job_and_never_share_a_gpu(user):
    run = user.wait(user.submit(SIDE_BY_SIDE, sweep={"n": "0..5"}, points_at_once=2, resources={"gpus": 1}))
    assert states(run) == ["completed"] * 6
    assert len({job["scheduler_id"] for job in run["jobs"]}) == 1
    cards = {line.split()[1] for line in user.log(run["id"]).splitlines()}
    assert len(cards) == 2
    assert all(card.isdecimal() for card in cards)
    user("fetch", run["id"])
    fetched = {path.parent.name: path.read_text() for path in (user.project / "hpckit-out").rglob("*.txt")}
    assert fetched == {str(n): f"{n}\n" for n in range(6)}


@pytest.mark.needs("steps")
def test_a_points_failure_retry_cancel_or_timeout_leaves_the_others_and_a_resume_runs_the_rest(user):
    command = """
        echo "started $HPCKIT_ATTEMPT"
        [ -z "$mended" ] || exit 0
        case $n in
          0) setsid sleep 600 & sleep 600 ;;
          1) exit 3 ;;
          2) [ "$HPCKIT_ATTEMPT" = 2 ] ;;
          3) until [ -e "$HPCKIT_RUN_DIR/cancelled" ]; do sleep 0.1; done; sleep 3 ;;
        esac
    """
    keys = {"points_at_once": 2, "retries": 1, "retry_pause": "1s", "params": {"mended": ""}}
    run = user.submit(command, sweep={"n": "0..4"}, resources={"time": "10m"}, **keys)
    user.await_log(f"{run}/3", "started")
    user("cancel", f"{run}/0")
    ended = user.wait(run)
    assert states(ended) == ["cancelled", "failed", "completed", "completed", "completed"]
    assert (ended["jobs"][1]["exit_code"], [job["reason"] for job in ended["jobs"][2:]]) == (3, [""] * 3)

    user("resume", run, "--set", "params.mended=yes", "--follow")
    assert [job["attempt"] for job in user.status(run)["jobs"]] == [2, 3, 2, 1, 1]


@pytest.mark.needs("requeues")
def test_a_requeue_runs_only_what_is_left(user):
    command = '[ "$n$HPCKIT_ATTEMPT" != 11 ] || until [ -e "$HPCKIT_STOP_FILE" ]; do sleep 0.2; done'
    keys = {"resources": {"time": "2m"}, "stop_notice": "116s", "max_requeues": 1, "points_at_once": 2}
    run = user.wait(user.submit(command, sweep={"n": "0..3"}, **keys))
    assert [(job["state"], job["attempt"]) for job in run["jobs"]] == [("completed", n) for n in (1, 2, 1, 1)]
