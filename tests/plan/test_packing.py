import pytest

from tests.plans import directives, plan, refusal, script, step

SITE = """
    scheduler: slurm
    partitions:
      short: {gpus_per_node: 4, cpus: 32, memory: 400G, max_time: 8h, whole_nodes: true}
      long: {gpus_per_node: 4, cpus: 32, memory: 400G, max_time: 7d}
"""
SWEEP = """
    command: python train.py $n
    sweep: {n: 1..16}
    resources: {gpus: 1, cpus_per_task: 8, memory: 60G, time: 1h}
    points_at_once: 4
"""


def test_the_job_asks_for_each_points_share_and_the_script_is_one_points():
    wanted = {"--nodes=1", "--ntasks-per-node=4", "--cpus-per-task=8", "--gpus=4", "--mem=240G", "--time=04:00:00"}
    assert wanted | {"--array=0"} <= set(directives(SWEEP, SITE))
    assert not plan(SWEEP, SITE).warnings
    text = script(SWEEP, SITE, set={"launcher": "torchrun", "resources.gpus": 2, "points_at_once": 2})
    assert "--gpus=4" in text
    assert "--nnodes=1 --nproc-per-node=2" in text


def test_lsf_gets_the_slots_and_gpus_of_all_points():
    text = script(SWEEP, "scheduler: lsf")
    assert all(words in text for words in ("-n 32", "num=4", "-W 4:00", "span[hosts=1]"))


@pytest.mark.parametrize(
    ("changes", "nodes"),
    [({"points_at_once": 8}, 2), ({"resources.memory": "150G"}, 2), ({"resources.cpus_per_task": 32}, 4)],
)
def test_it_takes_as_many_nodes_as_the_scarcest_resource_needs(changes, nodes):
    assert step(SWEEP, SITE, set=changes).resources.nodes == nodes


def test_lanes_that_leave_a_place_empty_are_named():
    (warning,) = (each for each in plan(SWEEP, SITE, set={"points_at_once": 7}).warnings if "evenly" in each)
    assert "use 8" in warning


@pytest.mark.parametrize(
    ("site", "count", "jobs", "time"),
    [(SITE, 32, 1, "8h"), (SITE, 36, 2, "5h"), ("scheduler: slurm", 200, 3, "17h"), ("local", 400, 1, "4d4h")],
)
def test_rounds_that_outlast_the_partition_are_shared_out_evenly(site, count, jobs, time):
    only = {"resources.partition": "short"} if site == SITE else {}
    packed = step(SWEEP, site, set={"sweep.n": f"1..{count}", **only})
    assert (packed.job_count, str(packed.resources.time), str(packed.point_time)) == (jobs, time, "1h")


def test_a_long_sweep_stays_in_the_partition_of_one_round():
    packed = step(SWEEP, SITE, set={"sweep.n": "1..64"})
    assert (packed.resources.partition, packed.job_count) == ("short", 2)


def test_a_sites_rule_judges_the_whole_job():
    site = SITE + "    rules: [{when: {gpus: 4.., time: 121m..}, refuse: large jobs get 2 hours}]\n"
    assert step(SWEEP, site).job_count == 2
    assert "large jobs get 2 hours" in refusal(SWEEP, site, set={"resources.time": "3h"})


def test_with_points_per_job_the_time_stays_the_jobs():
    packed = step(SWEEP, SITE, set={"points_per_job": 8})
    assert (packed.job_count, str(packed.resources.time), packed.point_time) == (2, "1h", None)


def test_it_asks_for_no_more_than_its_points_can_use():
    assert step(SWEEP, "scheduler: slurm", set={"sweep.n": "1..3"}).resources.gpus == 3
    assert step(SWEEP, "scheduler: slurm", set={"sweep.n": "[1]"}).resources.gpus == 1


def test_a_whole_node_partition_suggests_it():
    (warning,) = plan(SWEEP, SITE, set={"points_at_once": None, "resources.partition": "short"}).warnings
    assert "`points_at_once: 4`" in warning


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"launcher": "srun"}, "srun would give each point all"),
        ({"command": "cd x && srun python train.py $n"}, "srun would give each point all"),
        ({"resources.nodes": 2, "resources.gpus": 2, "launcher": "mpi"}, "a point takes 2 nodes"),
        ({"resources.gpus": None, "directives.slurm": "[--gpus-per-task=1]"}, "can't multiply"),
        ({"points_at_once": 2000}, "between 1 and 1,024"),
    ],
)
def test_what_would_take_the_whole_job_is_refused(changes, words):
    assert words in refusal(SWEEP, SITE, set=changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sweep": None, "command": "true"}, "has no effect without a sweep"),
        ({"resources.time": None}, "has to last for all 16 points"),
        ({"points_per_job": 2}, "only the 2 of points_per_job"),
    ],
)
def test_doubtful_packing_is_warned_of(changes, words):
    assert any(words in warning for warning in plan(SWEEP, "scheduler: slurm", set=changes).warnings)


@pytest.mark.parametrize(
    ("keys", "profile", "per_job", "time"),
    [
        ({"resources.time": "1m"}, SITE, 25, "25m"),
        ({"resources.time": "1m", "max_parallel": 50}, SITE, 4, "4m"),
        ({"resources.time": "1h"}, SITE, 4, "4h"),
        ({"resources.time": "3h"}, SITE, 1, "3h"),
        ({"resources.time": "3h"}, f"{SITE}    max_jobs: 100", 2, "6h"),
        ({"resources.time": "1h", "resources.gpus": 1}, SITE.replace("8h", "2h"), 2, "2h"),  # Not in `long`.
        ({"resources.time": "1m", "max_requeues": 1}, SITE, 1, "1m"),
        ({}, "scheduler: slurm", 25, "None"),
    ],
)
def test_auto_shares_short_points_among_few_jobs_and_each_keeps_its_own_limit(keys, profile, per_job, time):
    made = step("command: echo $n\nsweep: {n: 1..200}\npoints_per_job: auto", profile, set=keys)
    assert (made.points_per_job, str(made.resources.time)) == (per_job, time)
    assert str(made.as_point.resources.time) == keys.get("resources.time", "None")
