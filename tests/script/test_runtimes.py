"""Jobs in real conda, real Apptainer and under real torchrun, on the test cluster."""

import shutil

import pytest

from tests import stacks
from tests.backends.staging.test_venvs import OFFLINE, wheel
from tests.services import require

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


@pytest.fixture
def conda(slurm_user, cluster):
    """A site whose set-up puts conda and Apptainer on the PATH, as a module would."""
    require(shutil.which("micromamba"), "micromamba is not installed")
    prefix = stacks.conda()
    profile = f"""
        extends: test
        container_command: {prefix}/bin/apptainer
        defaults: {{environment: {{setup: ["export PATH=$PATH:{prefix}/condabin"]}}}}
        """
    slurm_user.env["HPCKIT_CLUSTER_PATH"] = str(cluster.profile.parent)
    slurm_user.env["HPCKIT_CLUSTER"] = str(slurm_user.write("../site.yaml", profile))
    return prefix


def output(user, command, **keys):
    return user("submit", user.job(command, **keys), "--follow").stdout


def test_torchrun_joins_the_workers_of_two_nodes_in_one_all_reduce(slurm_user, conda):
    slurm_user.write(
        "reduce.py",
        """
        import os, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        total = torch.tensor(10 ** dist.get_rank())
        dist.all_reduce(total)
        print(f"sum:{total.item()}:{os.environ['SLURMD_NODENAME']}:{os.environ['LOCAL_RANK']}\\n", end="")
        dist.destroy_process_group()
        """,
    )
    log = output(
        slurm_user,
        "python reduce.py",
        launcher="torchrun",
        launcher_args=["--local-addr=127.0.0.1"],  # This and GLOO_SOCKET_IFNAME keep it on loopback.
        resources={"nodes": 2, "gpus_per_node": 2, "memory": "4G"},
        environment={"conda": str(conda), "variables": {"GLOO_SOCKET_IFNAME": "lo"}},
    )
    sums = sorted(line for line in log.splitlines() if line.startswith("sum:"))
    assert sums == [f"sum:1111:node{node}:{worker}" for node in (1, 2) for worker in (0, 1)]


def test_a_job_runs_in_a_conda_environment(slurm_user, conda):
    command = "echo $CONDA_PREFIX; python -c 'import sys; print(sys.prefix)'"
    assert output(slurm_user, command, environment={"conda": str(conda)}).split() == [str(conda)] * 2


def test_a_conda_hook_may_read_an_unset_variable(slurm_user, conda, cluster):
    cluster.run(
        """
        mkdir -p ~/hooked/{conda-meta,etc/conda/activate.d} && touch ~/hooked/conda-meta/history
        echo 'export HOOKED=yes$NOT_SET' >~/hooked/etc/conda/activate.d/hook.sh
        """
    )
    assert output(slurm_user, "echo $HOOKED", environment={"conda": "~/hooked"}) == "yes\n"


def test_a_venv_built_on_conda_adds_to_its_packages(slurm_user, conda):
    wheel(slurm_user, "tinydep", 1)
    slurm_user.write("requirements.txt", OFFLINE + "tinydep\n")
    command = "python -c 'import numpy, tinydep; print(numpy.__file__, tinydep.__file__)'"
    log = output(slurm_user, command, environment={"conda": str(conda), "install": "requirements.txt"})
    numpy, tinydep = log.split()
    assert numpy.startswith(str(conda)) and "/envs/" in tinydep


def test_a_job_runs_in_apptainer_with_its_code_params_and_gpus_and_its_results_come_back(slurm_user, conda, cluster):
    # A folder with bash and its libraries is image enough, and needs no registry.
    image = cluster.run(
        """
        mkdir -p ~/image/{bin,etc,tmp,proc,sys,dev} && cd ~/image && pwd
        cp /bin/bash bin/bash && ln -sf bash bin/sh && echo inside >etc/where
        cp --parents $(ldd /bin/bash | grep -o '/[^ ]*') .
        """
    ).stdout.split()[-1]
    slurm_user.write("shipped.txt", "code\n")
    command = 'echo "$(</etc/where) $(<shipped.txt) $word $CUDA_VISIBLE_DEVICES" >result.txt'

    output(slurm_user, command, params={"word": "a,b c"}, resources={"gpus": 2}, environment={"container": image})

    slurm_user("fetch", "--to", "out")
    assert next(slurm_user.project.glob("out/**/result.txt")).read_text() == "inside code a,b c 0,1\n"
