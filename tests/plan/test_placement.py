"""A job gets the GPUs that it asked for, where its program can see them."""

import pytest

from tests.plans import directives, plan, step
from tests.user import until


@pytest.mark.parametrize(
    ("job", "nodes"),
    [
        ("command: python train.py\nresources: {gpus: 4}", 1),
        ("command: python train.py\nresources: {gpus: 4, tasks: 1}", 1),
        ("command: python train.py\nresources: {gpus: 4, nodes: 2}", 2),
        ("command: python train.py\nresources: {gpus: 8, tasks: 8}", None),
        ("command: python train.py\nresources: {gpus: 8, nodelist: [a, b]}", None),
        ("command: python train.py\nresources: {gpus: 8, tasks_per_node: 4}", None),
        ("command: srun python train.py\nresources: {gpus: 8}", None),
    ],
)
def test_one_programs_gpus_lie_on_one_node(job, nodes):
    assert step(job).resources.nodes == nodes
    assert (f"--nodes={nodes}" in directives(job)) == bool(nodes)


def test_more_gpus_than_a_node_has_are_warned_of_unless_ranks_use_them():
    site = "scheduler: slurm\npartitions: {gpu: {gpus_per_node: 4}}"
    (warning,) = plan("command: x\nresources: {gpus: 8}", site).warnings
    assert "job.yaml:2: resources.gpus: 8 GPUs take 2 nodes, and the command runs only on the first" in warning
    assert plan("command: x\nlauncher: torchrun\nresources: {gpus: 8}", site).warnings == ()


@pytest.mark.cluster
def test_one_program_waits_for_four_gpus_on_one_node_while_each_node_has_two_free(slurm_user, cluster):
    def run(line):
        return cluster.run(line).stdout.strip()

    sbatch = "sbatch --parsable --output=/dev/null"
    tenant = run(f"{sbatch} --nodes=2 --gres=gpu:2 --wrap='sleep 600'")
    split = run(f"{sbatch} --gpus=4 --wrap='sleep 600'")
    try:
        until(lambda: run(f"squeue -h -j {split} -o '%T %D'") == "RUNNING 2")  # This is what --gpus alone gets.
        run(f"scancel {split}")
        job = slurm_user.submit("echo $SLURM_JOB_NUM_NODES:$CUDA_VISIBLE_DEVICES", resources={"gpus": 4})
        until(lambda: run(f"squeue -h -j {split} -o %T") in ("", "CANCELLED"))
        until(lambda: (now := slurm_user.status(job))["state"] != "pending" or "Resources" in str(now))
    finally:
        run(f"scancel {tenant} {split}")
    assert slurm_user.wait(job)["state"] == "completed"
    assert slurm_user.log(job) == "1:0,1,2,3\n"
