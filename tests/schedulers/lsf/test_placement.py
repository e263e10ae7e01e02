"""A job gets the number and the model of GPUs that it asked for."""

import pytest

from tests.plans import plan, script


@pytest.mark.parametrize(
    ("lsf", "count"),
    [
        ("{}", "num=1:"),
        ("{memory_reserve: slot}", "num=1/host:"),
        ("{memory_reserve: slot, gpu_reserve: host}", "num=1:"),
    ],
)
def test_lsf_is_told_that_gpus_count_for_a_host_where_it_would_count_them_for_a_slot(lsf, count):
    assert f'-gpu "{count}' in script(
        "command: x\nresources: {gpus: 1, cpus_per_task: 8}", f"scheduler: lsf\nlsf: {lsf}"
    )


@pytest.mark.cluster
def test_one_gpu_stays_one_at_an_lsf_site_that_reserves_for_each_slot(cluster, user):
    user.env["HPCKIT_CLUSTER"] = str(cluster.add_lsf(reserve_per="slot").profile)
    keyed = user.submit("echo $CUDA_VISIBLE_DEVICES", resources={"gpus": 1, "cpus_per_task": 2})
    user.wait(keyed)
    bare = user.submit("echo $CUDA_VISIBLE_DEVICES", resources={"cpus_per_task": 2}, directives={"lsf": ["-gpu num=1"]})
    user.wait(bare)
    assert [len(user.log(run).split(",")) for run in (keyed, bare)] == [1, 2]


def test_a_short_model_name_that_lsf_may_not_know_is_warned_of():
    job = "command: x\nresources: {gpus: 1, gpu_type: h100}"
    assert "gmodel=h100 may match no host" in plan(job, "lsf").warnings[0]
    assert plan(job, "scheduler: lsf\ngpu_types: {h100: NVIDIAH10080GBHBM3}").warnings == ()
