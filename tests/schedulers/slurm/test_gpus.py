"""Which GPUs are free, from sinfo's reply."""

import pytest

from hpckit.errors import HpckitError
from hpckit.gpus import Gpus
from hpckit.schedulers.slurm import gpus


def test_gpus_are_counted_by_partition_and_model_and_only_nodes_that_take_jobs():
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
    assert gpus.parse(reply) == [Gpus("gpu", "a100", 4, 14), Gpus("gpu", "l40", 1, 4), Gpus("old", "", 3, 4)]
    with pytest.raises(HpckitError, match="Unable to contact"):
        gpus.parse("slurm_load_partitions: Unable to contact slurm controller (connect failure)\n@failed\n")


@pytest.mark.parametrize(
    ("shared", "free"),
    [
        ("shard:a100:0(IDX:N/A)", 3),
        ("shard:a100:5(IDX:0-1)", 1),
        ("shard:a100:3(2/4,1/4,0/4,-/4)", 1),
        ("shard:(null):1(1/4,0/4,0/4,-/4)", 2),
        ("mps:50(50/100,0/100,0/100,-/100)", 2),
        ("shard:2", 2),
    ],
)
def test_a_card_that_is_partly_shared_out_is_not_free(shared, free):
    reply = f"gpu n1 mixed gpu:a100:4,shard:a100:16 gpu:a100:1(IDX:3),{shared}"
    assert gpus.parse(reply) == [Gpus("gpu", "a100", free, 4)]
