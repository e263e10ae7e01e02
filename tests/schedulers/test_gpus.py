"""Which GPUs are free, by each scheduler's word."""

import json
import os
import subprocess
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import shell
from hpckit.errors import HpckitError
from hpckit.gpus import Gpus
from hpckit.schedulers import direct, direct_gpus, lsf_gpus, slurm_gpus
from tests.sites.nodes import NO_DRIVER, Driver
from tests.user import until


def test_slurm_counts_by_partition_and_model_and_only_nodes_that_take_jobs():
    reply = """\
gpu n1 mixed gpu:a100:2(S:0),gpu:l40:2(S:1),mps:a100:200 gpu:a100:0(IDX:N/A),gpu:l40:1(IDX:2),mps:a100:0(IDX:N/A)
gpu n2 mixed- gpu:a100:4(S:0-1) gpu:a100:2(IDX:0,2)
gpu n3 draining gpu:a100:4 gpu:a100:0(IDX:N/A)
gpu n4 idle* gpu:a100:4 gpu:a100:0(IDX:N/A)
gpu n5 allocated gpu:l40:2 gpu:l40:1(IDX:0)
old n6 idle~ gpu:2,shard:8 gpu:(null):0(IDX:N/A),shard:0
old n7 mixed gpu:2 gpu:(null):1(IDX:0)
cpu n8 idle (null) gpu:0
"""
    assert slurm_gpus.parse(reply) == [Gpus("gpu", "a100", 4, 14), Gpus("gpu", "l40", 1, 4), Gpus("old", "", 3, 4)]
    with pytest.raises(HpckitError, match="Unable to contact"):
        slurm_gpus.parse("slurm_load_partitions: Unable to contact slurm controller (connect failure)\n@failed\n")


def test_lsf_counts_by_queue_through_host_groups():
    reply = """\
@cards
HOST_NAME            GPU_ID                MODEL     MUSED      MRSV  NJOBS    RUN   SUSP    RSV
n1                        0  TeslaV100_PCIE_32GB      273M        0M      0      0      0      0
                          1  TeslaV100_PCIE_32GB     14.5G        0M      1      1      0      0
n2                        0  TeslaV100_PCIE_32GB      273M        0M      0      0      0      0
n3                        0       NVIDIAH100PCIe        0M        0M      0      0      0      0
@hosts
HOST_NAME          STATUS          JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV
n1                 ok              -     16      4      4      0      0      0
n2                 closed_Adm      -     16      0      0      0      0      0
n3                 ok              -     16      0      0      0      0      0
@queues
QUEUE: v100
HOSTS:  voltas/+10
QUEUE: new
HOSTS:  all ~voltas/
QUEUE: cpu
HOSTS:  n9
@groups
GROUP_NAME    HOSTS
voltas        n1 n2
"""
    assert lsf_gpus.parse(reply) == [Gpus("v100", "TeslaV100_PCIE_32GB", 1, 3), Gpus("new", "NVIDIAH100PCIe", 1, 1)]
    with pytest.raises(HpckitError, match="illegal option"):
        lsf_gpus.parse("@cards\nbhosts: illegal option -- g\n@hosts\n")


WORDS = ["@cards\nHOST_NAME\n", "@queues\n", "QUEUE: q\nHOSTS: ", "gpu:", "idle", *" \n|():,~[]-07²a"]


@given(st.lists(st.sampled_from(WORDS), max_size=40).map("".join))
def test_no_reply_or_nodelist_breaks_a_parser(text):
    direct.is_listed("a", text)
    for listing in (slurm_gpus, lsf_gpus, direct_gpus):
        try:
            assert all(0 <= row.free <= row.total for row in listing.parse(text))
        except HpckitError as error:
            assert error.problem


def test_a_nodelist_takes_short_names_and_ranges():
    assert direct.is_listed("me@gpu07.example.edu:22", "big,gpu[01-03,07]")
    assert not direct.is_listed("gpu7.example.edu", "gpu[01-03,07]")
    assert not direct.is_listed("10.0.0.1", "10")


@pytest.mark.cluster
@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["slurm", "lsf"])
def test_a_running_job_takes_its_gpus_off_the_count(user, cluster, scheduler):
    user.env["HPCKIT_CLUSTER"] = str(cluster.profile if scheduler == "slurm" else cluster.add_lsf("counted").profile)
    user.await_log(user.submit("echo started; sleep 300", resources={"gpus": 3}), "started")
    rows = json.loads(user("gpus", "--json").stdout)
    assert rows
    assert {(row["total"] - row["free"], row["card"]) for row in rows} == {(3, None)}
    assert user("gpus").stdout.split()[:4] == ["PARTITION", "TYPE", "FREE", "TOTAL"]


@pytest.fixture
def driver(user, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    driver = Driver(tmp_path / "driver")
    user.env["PATH"] = f"{driver.folder}:{os.environ['PATH']}"
    return driver


def test_this_machines_cards_are_listed_with_why_each_is_not_free(user, driver):
    unknown = dict.fromkeys(("memory.used", "memory.total", "utilization.gpu"), "[N/A]")
    desktop = {"display_active": "Enabled", "memory.used": "1900", "utilization.gpu": "30"}
    cards = [{}, {"memory.used": "9000"}, unknown, unknown, desktop, {"mig.mode.current": "Enabled"}]
    driver.show(*cards, {"compute_mode": "Prohibited"}, {}, apps=[3])
    rows = json.loads(user("gpus", "--json", env={"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6"}).stdout)
    assert [(row["card"], row["free"], row["note"].split(",")[0]) for row in rows] == [
        (0, 1, "0 of 16160 MiB"),
        (1, 0, "busy"),
        (2, 1, ""),
        (3, 0, "busy"),
        (4, 1, "1900 of 16160 MiB"),
        (5, 0, "split by MIG"),
        (6, 0, "compute mode Prohibited"),
        (7, 0, "not in CUDA_VISIBLE_DEVICES"),
    ]
    driver.show(broken=NO_DRIVER)
    assert "couldn't communicate" in user("gpus", status=1).stderr


@pytest.mark.slow
def test_local_jobs_claim_cards_and_are_refused_what_the_machine_lacks(user, driver):
    def visible(**resources):
        return user("submit", user.job('echo "${CUDA_VISIBLE_DEVICES-all}"', resources=resources), "--follow").stdout

    driver.show({"memory.used": "9000"}, {}, knows_mig=False)
    assert (visible(gpus=1), visible(gpus=0), visible(nodelist="localhost")) == ("1\n", "\n", "all\n")
    driver.show("Unable to determine the device handle for GPU0000:01:00.0: Unknown Error", {})
    assert visible(gpus=1) == f"{driver.uuids[1]}\n"
    for key, value in [("gpus", 2), ("nodelist", "elsewhere"), ("memory", "900T")]:
        for flags in ([], ["--dry-run"]):
            refused = user("submit", user.job("true", resources={key: value}), *flags, status=1)
            assert f"resources.{key}:" in refused.stderr


def test_of_rivals_that_claim_a_card_in_the_same_instant_at_most_one_gets_it(tmp_path):
    batch, card = tmp_path / "runs/r/submissions/1/0", f"GPU-{uuid.uuid4()}"
    batch.mkdir(parents=True)
    (batch.parent / "claim.sh").write_text(shell.source(*direct.Direct.files["claim.sh"]))
    (batch.parent / "supervise.sh").write_text("read -r _")

    def claim(index):
        command = ["bash", batch.parent / "claim.sh", batch, str(index), "1", f"hpckit-claim=r/{index}:{card}"]
        return subprocess.Popen(command, stdin=subprocess.PIPE)

    def statuses(rivals):
        until(lambda: all(it.poll() or (batch / f"{it.args[3]}.claimed").exists() for it in rivals))
        return sorted((it.communicate(), it.returncode)[1] for it in rivals)

    assert statuses([claim(index) for index in range(8)])[1:] == [75] * 7
    holder = claim(8)
    until((batch / "8.claimed").exists)
    assert statuses([claim(9)]) == [75]
    assert statuses([holder]) == [0]
