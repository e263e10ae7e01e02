"""Which GPUs are free, from the replies of bhosts, bqueues and bmgroup."""

import pytest

from hpckit.errors import HpckitError
from hpckit.gpus import Gpus
from hpckit.schedulers.lsf import gpus


def test_gpus_are_counted_by_queue_through_host_groups():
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
    assert gpus.parse(reply) == [Gpus("v100", "TeslaV100_PCIE_32GB", 1, 3), Gpus("new", "NVIDIAH100PCIe", 1, 1)]
    with pytest.raises(HpckitError, match="illegal option"):
        gpus.parse("@cards\nbhosts: illegal option -- g\n@hosts\n")
