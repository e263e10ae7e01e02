"""Slurm's commands on the login node."""

import json

import pytest

from hpckit import runtime, schedulers, shell
from hpckit.schedulers.slurm import accounting
from hpckit.transports import connect

SLURM = schedulers.dialect("slurm")
LIBRARY = shell.Program(runtime.LOGIN, SLURM.shell_file("login.sh")).text()


@pytest.mark.parametrize(
    ("reply", "job_id"),
    [
        ("4101", ""),
        ("4101;north", "4101;north"),
        ("Submitted batch job 4101 on cluster north", "4101;north"),
        ("Welcome to Orion3\n12\nSubmitted batch job 4101\r\n7", "4101"),
        ("hours left: 12Submitted batch job 4101", "4101"),
        ("\udcff\x1b[1mSubmitted batch job 4101\x1b[0m", "4101"),
        ("sbatch: error: Invalid account 4101", ""),
    ],
)
def test_the_id_is_found_by_its_mark(reply, job_id):
    found = connect(None).run(f"{LIBRARY}scheduler_id", reply.encode(errors="surrogateescape"))
    assert found.stdout.decode().strip() == job_id


def test_a_job_on_another_cluster_is_asked_for_and_cancelled_there(tmp_path):
    for name in ("squeue", "sacct", "scancel"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{tmp_path}/calls\n')
        (tmp_path / name).chmod(0o755)
    tag = "k3x9fa/submissions/1/0"
    calls = f"scheduler_query; scheduler_cancel {shell.quote(SLURM.cancel_target('4101;north', tag, 3))}"
    connect(None).run(f"PATH={tmp_path}:$PATH\n{LIBRARY}{calls}", f"4101;north {tag}\n".encode())
    *_, squeue, sacct, scancel = (tmp_path / "calls").read_text().splitlines()
    assert {"squeue", "--clusters=north"} <= set(squeue.split())
    assert {"sacct", "--clusters=north", "--jobs=4101"} <= set(sacct.split())
    assert scancel == "scancel --quiet --clusters=north 4101_3"


@pytest.mark.parametrize(
    ("directive", "found"),
    [
        ("--dependency=singleton", True),
        ('--comment="a" -Hd singleton', True),
        ('--comment="ls \\" -d x"', False),
        ("--job-name='a -d' # or --dep", False),
    ],
)
def test_only_an_option_is_taken_for_a_dependency(directive, found):
    reply = connect(None).run(f"{LIBRARY}has_dependency /dev/stdin", f"#SBATCH {directive}\nls -d\n".encode())
    assert reply == (0 if found else 1, b"", "")


def test_what_leads_to_slurms_daemons_is_kept(monkeypatch):
    monkeypatch.setenv("SLURM_SACK_SOCKET", "/run/slurm-north/sack.socket")
    monkeypatch.setenv("SLURM_NTASKS", "4")
    reply = connect(None).run(LIBRARY + "printenv SLURM_SACK_SOCKET SLURM_NTASKS")
    assert reply.stdout == b"/run/slurm-north/sack.socket\n"


def test_where_a_site_does_not_count_gpus_the_queue_shows_the_request():
    (job,) = accounting.parse_queue("7|me|RUNNING|gpu|lab|0:01|cpu=1,node=1|gres:gpu:2|N/A|node1|a|b\n")
    assert (job.gpus, job.name) == ("2", "a|b")


@pytest.mark.cluster
def test_the_queue_shows_a_jobs_gpus_however_it_asked(slurm_user, cluster):
    requests = {"--gpus=3": "3", "-N2 --gres=gpu:volta:2": "volta:4", "-n2 --gpus-per-task=1": "2", "-n1": ""}
    ids = [cluster.run(f"sbatch --parsable --hold {asked} --wrap=true").stdout.strip() for asked in requests]
    shown = {job["id"]: job["gpus"] for job in json.loads(slurm_user("status", "--queue", "--json").stdout)}
    cluster.run(f"scancel {' '.join(ids)}")
    assert [shown[each] for each in ids] == list(requests.values())


@pytest.mark.cluster
def test_a_job_with_more_gpus_than_one_node_has_can_be_entered(slurm_user):
    run = slurm_user.submit("echo started; sleep 600", resources={"nodes": 2, "gpus": 6})
    slurm_user.await_log(run, "started")
    assert "--gpus=6" in slurm_user("render", "job.yaml").stdout
    assert slurm_user("shell", run, "--", "echo $CUDA_VISIBLE_DEVICES", timeout=60).stdout.startswith("0,1")
