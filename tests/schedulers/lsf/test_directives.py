"""A job file's `directives` beside its keys, the profile's defaults and flags."""

from tests.plans import plan
from tests.schedulers.directives import job, options, site


def test_an_attached_count_is_the_only_one():
    made = plan(job("lsf", ["-n4 -qgpu"], "cpus_per_task: 2, partition: normal"), "lsf")
    assert options(made) == ["-n 4", "-q gpu"]
    assert made.steps[0].threads == 4


def test_slots_stay_free_to_scatter_beside_a_directives_gpus():
    assert options(plan(job("lsf", ["-gpu num=1"], "tasks: 64"), "lsf")) == ["-n 64", '-gpu "num=1"']


def test_a_default_size_does_not_limit_a_job_that_reserves_more():
    assert options(plan(job("lsf", ["-R rusage[mem=64GB]"]), site("lsf", "memory: 1G"))) == [
        "-n 1",
        '-R "rusage[mem=64GB]"',
    ]
