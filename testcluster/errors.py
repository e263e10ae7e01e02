"""The one error that the test cluster raises."""


class ClusterError(Exception):
    """The cluster can't be installed, started or stopped. The message says why."""
