"""A stand-in for a Determined 0.38.1 master. It really runs commands and shells, in namespaces with their mounts.

It follows the master's source and is checked against the real `det` client. It knows nothing of images or scheduling.
"""

from testcluster.determined.server import StandIn

__all__ = ["StandIn"]
