"""Ways to run a script on a machine: this one, or one behind SSH."""

from hpckit.transports.base import Process, Reply, Stream, Transport
from hpckit.transports.settings import Ssh

__all__ = ["Process", "Reply", "Ssh", "Stream", "Transport", "connect"]


def connect(ssh: Ssh | None, *, bulk: bool = False) -> Transport:
    """A transport to a cluster, or to this machine for `None`. `bulk` prefers the copy host.

    Nothing is read or dialled until its first use.
    """
    if ssh is None:
        from hpckit.transports.local import Local

        return Local()
    raise NotImplementedError
