import json

import pytest

from hpckit.plan import cost
from tests.plans import plan, refusal

SITE = """
    scheduler: slurm
    partitions:
      shared: {gpus_per_node: 4, max_time: 12h}
      whole: {gpus_per_node: 4, whole_nodes: true, auto: false}
"""
SWEEP = "command: echo $n\nsweep: {n: 1..10}\nresources: {gpus: 1, time: 2h}\n"


@pytest.mark.parametrize(
    ("changes", "hours"),
    [
        ({}, 20),
        ({"max_requeues": 2}, 60),
        ({"resources.time": None}, 120),
        ({"resources.partition": "whole"}, 80),
        ({"resources.exclusive": True}, 80),
        ({"resources.partition": "whole", "points_at_once": 4}, 24),
        ({"points_per_job": 5, "max_requeues": 1}, 24),
        ({"resources.gpus": None, "directives.slurm": "[--gpus-per-task=2, --ntasks=2, --nodes=1]"}, 80),
        ({"resources.gpus": None}, 0),
        ({"resources.partition": "whole", "resources.time": None}, None),
    ],
)
def test_the_most_gpu_hours(changes, hours):
    assert cost.gpu_hours(plan(SWEEP, SITE, set=changes)) == hours


def test_a_pipelines_steps_add_up_and_only_a_large_run_is_told():
    job = "resources: {time: 90m}\nsteps: {a: {command: a}, b: {command: b, resources: {gpus: 2}, array: 1-8}}"
    assert cost.statement(plan(job, SITE), cost.LARGE) == "It can use up to 24 GPU-hours: 8 jobs x 2 GPUs x 1h30m."
    assert not cost.statement(plan(job, SITE, set={"steps.b.array": "1-7"}), cost.LARGE)


def test_the_profiles_cap_refuses_more_and_nothing_in_the_job_raises_it():
    capped = SITE + "    max_gpu_hours: 20\n"
    assert plan(SWEEP, capped)
    assert "could use 40 GPU-hours" in refusal(SWEEP, capped, set={"max_requeues": 1})
    assert "nothing bounds" in refusal(SWEEP, capped, set={"resources.partition": "whole", "resources.time": None})
    assert "max_gpu_hours" in refusal(SWEEP + "max_gpu_hours: 900", capped)
    assert "max_gpu_hours" in refusal(SWEEP, capped, set={"max_gpu_hours": 900})


@pytest.mark.cluster
def test_submit_and_a_dry_run_state_them_and_a_later_cap_holds_for_a_rerun(user, cluster):
    profile = user.write("profiles/capped.yaml", "extends: test\n")
    user.env |= {"HPCKIT_CLUSTER_PATH": f"{profile.parent}:{cluster.profile.parent}", "HPCKIT_CLUSTER": "capped"}
    job = user.job("true", array="1-8", resources={"gpus": 2, "time": "2h"}, directives={"slurm": ["--hold"]})
    assert json.loads(user("submit", job, "--dry-run", "--json").stdout)["gpu_hours"] == 32
    assert "up to 32 GPU-hours" in user("submit", job).stderr
    profile.write_text("extends: test\nmax_gpu_hours: 10\n")
    assert "allows a run 10" in user("rerun", status=2).stderr
