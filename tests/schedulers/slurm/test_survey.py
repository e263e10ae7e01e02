"""Replies that the test cluster can't give, made up after the manual's formats."""

from hypothesis import given

from hpckit.config.schema.yaml_writer import Commented
from hpckit.runtime.protocol import sections
from hpckit.schedulers.slurm import survey
from tests.schedulers.replies import garbled

REPLY = """@partitions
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


def test_partitions_have_the_limits_of_their_largest_nodes():
    found = survey.parse(sections(REPLY))
    gpus = {"gpus_per_node": 8, "gpu_type": ["1g.5gb", "3090", "a100"]}
    assert list(found.keys["partitions"].items()) == [
        ("batch", {"gpus_per_node": 0, "cpus": 48, "memory": "4G"}),
        ("gpu", {**gpus, "cpus": 64, "memory": "250G", "max_nodes": 2, "max_time": "2d12h"}),
        ("theirs", Commented({"gpus_per_node": 2, "cpus": 4, "auto": False}, "For other accounts.")),
    ]
    assert (found.keys["max_array_size"], found.keys["max_jobs"], found.keys["slurm"]) == (5000, 500, {"gpus": "gres"})
    assert (found.accounts, found.default_account) == (["bio", "chem"], "bio")


@given(garbled(REPLY))
def test_a_garbled_reply_still_gives_partitions(reply):
    assert len(survey.parse(sections(reply)).keys["partitions"]) <= 4
