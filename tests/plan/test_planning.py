import pytest

from hpckit.backends.staging import batches
from tests.plans import plan, refusal, step


@pytest.mark.parametrize(
    ("resources", "partition"),
    [("{}", "c23ms"), ("{memory: 400G}", "c23mm"), ("{gpus: 1}", "c23g"), ("{tasks: 500}", "c23ms")],
)
def test_a_job_gets_the_first_partition_that_fits(resources, partition):
    assert step(f"command: x\nresources: {resources}", "rwth").resources.partition == partition


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ("{gpus_per_node: 5}", "5 GPUs on a node is more than the 4 that partition c23g allows"),
        ("{gpus: 1, cpus_per_task: 32}", "more than the 24"),
        ("{gpus: 1, memory: 200G}", "more than the 122G"),
        ("{gpus: 1, gpu_type: a100}", "has h100"),
        ("{gpus: 1, partition: c23ms}", "has no GPUs"),
        ("{partition: devel, time: 2h}", "2h is more than the 1h"),
        ("{partition: c25g, gpus: 8}", "2 nodes is more than the 1"),
        ("{gpus: 3, nodes: 2}", "evenly"),
        ("{spot: true}", "only Compute Engine"),
    ],
)
def test_a_request_beyond_the_sites_limits_is_refused(resources, expected):
    assert expected in refusal(f"command: x\nresources: {resources}", "rwth")


def test_mpi_gets_a_task_for_each_gpu_and_as_many_nodes_as_they_need():
    resources = step("command: x\nlauncher: horovod\nresources: {gpus: 8}", "rwth").resources
    assert (resources.nodes, resources.tasks_per_node) == (2, 4)


def test_what_one_machine_cannot_honour_is_refused_by_name():
    message = refusal("command: x\nlauncher: srun\nnotify: end\nresources: {nodes: 2, partition: gpu}", "local")
    assert all(key in message for key in ("launcher:", "notify", "resources.nodes", "resources.partition"))


def test_steps_come_after_those_that_they_need():
    job = "command: x\nsteps: {c: {needs: [b]}, b: {needs: a}, a: {}}"
    assert [each.name for each in plan(job).steps] == ["a", "b", "c"]


def test_a_cycle_or_an_unknown_step_is_refused():
    assert "a needs b needs a" in refusal("command: x\nsteps: {a: {needs: b}, b: {needs: a}}")
    assert "did you mean train?" in refusal("command: x\nsteps: {train: {}, b: {needs: trian}}")


def test_a_grid_counts_with_its_last_axis_fastest():
    sweep = step("command: x\nsweep: {game: [pong, go], angle: [-45, 1e-3], seed: 08..10}").sweep
    assert sweep.size == 12
    assert [sweep.values(n) for n in (0, 11)] == [
        {"game": "pong", "angle": "-45", "seed": "08"},
        {"game": "go", "angle": "1e-3", "seed": "10"},
    ]


def test_a_sweep_over_the_sites_cap_is_refused_with_advice_that_works():
    job = "command: x\nsweep: {seed: 1..250}"
    assert "points_per_job: 3" in refusal(job, "rwth")
    assert step(job, "rwth", set={"points_per_job": "3"}).job_count == 84


def test_ten_thousand_points_are_split_to_fit_the_sites_arrays():
    made = plan("command: x\nsweep: {a: 1..100, b: 1..100}\npoints_per_job: 3")
    parts = batches.split(made.steps[0], range(10_000), made.profile)
    assert [part.indices for part in parts] == ["0-999"] * 3 + ["0-333"]
    assert [point for part in parts for _, points in part.slots() for point in points] == list(range(10_000))


def test_requeues_need_a_time_limit():
    assert "job.yaml:2: max_requeues" in refusal("command: x\nmax_requeues: 2")
