import json

import pytest

from tests import hooks


@pytest.fixture
def hook(user):
    with hooks.serving() as server:
        user.env["MY_HOOK"] = server.url
        yield server


def test_a_failure_is_posted_once_with_its_cause(user, hook, site, tmp_path):
    run = user.wait(user.submit("env; no-such-program", notify={"webhook": "MY_HOOK"}))
    other_laptop = {"XDG_STATE_HOME": str(tmp_path / "other")}
    found = json.loads(user("status", "--cluster", site.profile, "--json", env=other_laptop).stdout)
    assert run["id"] in [each["id"] for each in found]
    cause = "the command no-such-program wasn't found"
    assert hook.messages == [f"job ({run['id']}) on {run['cluster']}: failed\n{cause}\nhpckit why {run['id']}"]
    assert hooks.TOKEN not in user.log(run["id"])


@pytest.mark.needs("sweeps", "steps")
def test_the_last_job_posts_with_no_command_to_help_although_a_step_never_starts(user, hook):
    steps = {
        "scan": {"command": "exit $((n == 2))", "sweep": {"n": "1..3"}},
        "plot": {"command": "true", "needs": "scan"},
    }
    run = user.submit(steps=steps, notify={"when": ["begin", "fail"], "webhook": "MY_HOOK"})
    began, ended = hook.await_messages(2)
    assert began.endswith(": started")
    assert f": failed (1 cancelled, 2 completed, 1 failed)\n{run}/scan/1: " in ended
    user.wait(run)
    assert len(hook.messages) == 2
