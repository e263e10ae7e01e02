"""A stand-in for Compute Engine and Cloud Storage, whose VMs really run their startup scripts."""

from testcluster.gce.cloud import Cloud

__all__ = ["Cloud"]
