"""Replies that the test cluster can't give, made up after the manuals' formats."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit.config.writing import Noted
from hpckit.schedulers import lsf_survey, slurm_survey
from hpckit.schedulers.survey import sections
from hpckit.sites import modules

SLURM = """@partitions
PartitionName=gpu AllowGroups=ALL AllowAccounts=ALL Default=NO MaxNodes=2 MaxTime=2-12:00:00 State=UP
PartitionName=batch AllowGroups=ALL Default=YES MaxNodes=UNLIMITED MaxTime=UNLIMITED MaxMemPerNode=4096 State=UP
PartitionName=staff AllowGroups=wheel Default=NO State=UP
PartitionName=theirs AllowGroups=users AllowAccounts=physics Default=NO State=UP
@nodes
gpu|32|256000|gpu:a100:4(S:0-1),shard:16
gpu|64|128000|gpu:3090:2(S:0),gpu:1g.5gb:6
batch|48|192000|(null)
staff|4|1|(null)
theirs|4|1|gpu:2
@config
MaxArraySize            = 5001
SelectType              = select/cons_res
@associations
bio|100
chem|500
@account
bio
@groups
me users
"""
LSF = """@version
IBM Spectrum LSF Standard 10.1.0.13, Apr 15 2022
@queues

QUEUE: short
  -- Quick jobs.
DEFAULT LIMITS:
 RUNLIMIT
 10.0 min of head
MAXIMUM LIMITS:
 CPULIMIT                RUNLIMIT
 999.0 min of head       60.0 min of head
HOSTS:  g1 n1

QUEUE: normal
  -- No description provided.  This is the default queue.
HOSTS:  compute/
@hosts
HOST_NAME      type    model  cpuf ncpus maxmem maxswp server RESOURCES
g1           X86_64   Xeon    60.0    32 250.0G     4G    Yes (mg)
n1           X86_64   Xeon    60.0    64   128G      -    Yes ()
off          UNKNOWN  UNKNOWN  1.0     -      -      -    Yes ()
@gpus
HOST_NAME      GPU_ID   MODEL  MUSED   MRSV  NJOBS    RUN   SUSP    RSV
g1                  0   TeslaV100_SXM2_16GB   0M     0M      0      0      0      0
                    1   TeslaV100_SXM2_16GB   0M     0M      0      0      0      0
@config
LSF_UNIT_FOR_LIMITS="gb"
	RESOURCE_RESERVE_PER_TASK = Y
	MAX_JOB_ARRAY_SIZE = 10000
"""


def test_slurms_partitions_have_the_limits_of_their_largest_nodes():
    found = slurm_survey.parse(sections(SLURM))
    gpus = {"gpus_per_node": 8, "gpu_type": ["1g.5gb", "3090", "a100"]}
    assert list(found.keys["partitions"].items()) == [
        ("batch", {"gpus_per_node": 0, "cpus": 48, "memory": "4G"}),
        ("gpu", {**gpus, "cpus": 64, "memory": "250G", "max_nodes": 2, "max_time": "2d12h"}),
        ("theirs", Noted({"gpus_per_node": 2, "cpus": 4, "auto": False}, "For other accounts.")),
    ]
    assert (found.keys["max_array_size"], found.keys["max_jobs"], found.keys["slurm"]) == (5000, 500, {"gpus": "gres"})
    assert (found.accounts, found.default_account) == (["bio", "chem"], "bio")


def test_lsfs_queues_have_their_hard_limits_and_the_site_its_unit():
    keys = lsf_survey.parse(sections(LSF)).keys
    assert list(keys["partitions"].items()) == [
        ("normal", {}),
        ("short", {"gpus_per_node": 2, "cpus": 64, "memory": "250G", "max_time": "1h"}),
    ]
    assert (keys["lsf"]["memory_unit"], keys["lsf"]["memory_reserve"], keys["max_array_size"]) == ("GB", "slot", 10000)
    assert "legacy" not in keys["lsf"]


@pytest.mark.parametrize(("parser", "reply"), [(slurm_survey, SLURM), (lsf_survey, LSF)])
@given(st.data())
def test_a_garbled_reply_still_gives_partitions(parser, reply, data):
    start = data.draw(st.integers(0, len(reply)))
    garbled = (
        reply[:start] + data.draw(st.text("0|:=. \nG@", max_size=4)) + reply[start + data.draw(st.integers(0, 9)) :]
    )
    assert len(parser.parse(sections(garbled)).keys["partitions"]) <= 4


def test_modules_are_the_sites_default_or_newest_and_cudnn_suits_cuda():
    listing = """/opt/modules:
cuda/11.8(default)
cuda/12.4
cuda-samples/99
lib/cuDNN/8.9-CUDA-11.8
lib/cuDNN/9.1-CUDA-12.4
python/3.9.1
python/3.12.0
python-tools/7
impi/2021.9
openmpi/5.0
"""
    keys = modules.profile_keys(listing, lambda trials: set(trials) - {("openmpi/5.0",)})
    assert keys["modules"].pop("openmpi").value is None
    assert keys == {
        "mpi": "intel",
        "modules": {
            "python": "python/3.12.0",
            "cuda": "cuda/11.8",
            "cudnn": "lib/cuDNN/8.9-CUDA-11.8",
            "mpi": "impi/2021.9",
        },
    }
