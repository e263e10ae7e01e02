"""A real Slurm cluster behind a jump host, on loopback, for tests, benchmarks and a first try."""

from testcluster.cluster import TestCluster
from testcluster.errors import ClusterError
from testcluster.link import Link
from testcluster.lsf_site import LsfSite
from testcluster.sshd import Host

__all__ = ["ClusterError", "Host", "Link", "LsfSite", "TestCluster"]
