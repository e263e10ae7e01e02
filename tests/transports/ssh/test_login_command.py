import json
import os

import pexpect
import pytest

from tests.services import require
from tests.user import COMMAND


@pytest.mark.cluster
@pytest.mark.slow
def test_one_code_then_a_days_work_with_none(cluster, user, typist, cleanup):
    require(os.geteuid() == 0, "hosts that take codes need root")
    machine = cluster.add_host(auth="totp")
    profile = cluster.add_profile("guarded", machine.alias)
    user.env["HPCKIT_CLUSTER_PATH"] = str(profile.parent)
    cleanup.callback(user, "logout", "guarded")
    refused = user("status", "--cluster", "guarded", status=None)
    assert "hpckit login" in refused.stderr

    environment = {name: value for name, value in (os.environ | user.env).items() if "ASKPASS" not in name}
    child = pexpect.spawn(COMMAND[0], [*COMMAND[1:], "login", "guarded"], env=environment, encoding="utf-8")
    child.expect("Verification code: ", timeout=60)
    child.sendline(machine.code())
    child.expect("Logged in to guarded.*8h", timeout=60)
    assert child.wait() == 0

    run = user.submit("echo trained; echo weights >model.txt", "--cluster", "guarded")
    assert user.wait(run)["state"] == "completed"
    assert json.loads(user("status", "--json").stdout)[0]["id"] == run
    assert "trained" in user.log(run)
    user("sync", user.write("data.txt", "samples"), "guarded:guarded-data/")
    assert (machine.home / "guarded-data/data.txt").read_text() == "samples"
    user("fetch", run, "--to", "out")
    assert (user.project / "out/model.txt").read_text() == "weights\n"
    assert "Already" in user("login", "guarded").stderr
    assert (machine.logins(), len(typist.asked)) == (1, 1)  # The one question came before the login.

    assert "Logged out" in user("logout", "guarded").stderr
    user("logs", run, status=75)


@pytest.mark.cluster
@pytest.mark.slow
def test_the_status_of_many_jobs_needs_one_login_where_sessions_are_few(cluster, user):
    machine = cluster.add_host(max_sessions=2)
    profile = cluster.add_profile("narrow", machine.alias)
    run = user.submit("true", "--cluster", profile, sweep={"n": "1..30"}, directives={"slurm": ["--hold"]})
    before = machine.logins()
    assert [job["state"] for job in user.status(run)["jobs"]] == ["pending"] * 30
    assert machine.logins() == before + 1


def test_this_machine_has_no_login(user):
    assert "isn't reached by ssh" in user("login", "local", status=2).stderr
