"""What holds for the GPU counts of every scheduler."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import registry
from hpckit.errors import HpckitError

PIECES = ["@cards\nHOST_NAME\n", "@queues\n", "QUEUE: q\nHOSTS: ", "gpu:", "idle", *" \n|():,~[]-07²a"]


@pytest.mark.parametrize("scheduler", ["slurm", "lsf", "direct"])
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_no_reply_breaks_a_parser(scheduler, reply):
    try:
        assert all(0 <= row.free <= row.total for row in registry.get(scheduler).load("gpus").parse(reply))
    except HpckitError as error:
        assert error.problem


@pytest.mark.cluster
@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["slurm", "lsf"])
def test_a_running_job_takes_its_gpus_off_the_count(user, cluster, scheduler):
    user.env["HPCKIT_CLUSTER"] = str(cluster.profile if scheduler == "slurm" else cluster.add_lsf().profile)
    user.await_log(user.submit("echo started; sleep 300", resources={"gpus": 3}), "started")
    rows = json.loads(user("gpus", "--json").stdout)
    assert rows
    assert {(row["total"] - row["free"], row["card"]) for row in rows} == {(3, None)}
    assert user("gpus").stdout.split()[:4] == ["PARTITION", "TYPE", "FREE", "TOTAL"]
