# mypy: disable-error-code="attr-defined"
"""Every use of Paramiko's private names. Check these before widening its version range in pyproject.toml."""

import socket
from collections.abc import Callable, Iterable
from functools import partial

import paramiko
import paramiko.agent


class GcmTransport(paramiko.Transport):
    # GCM needs no separate MAC, which Paramiko computes slowly.
    _preferred_ciphers = tuple(sorted(paramiko.Transport._preferred_ciphers, key=lambda name: "gcm" not in name))


class Closable:
    """What Paramiko reads of a socket, as it stops its thread. The subclass has the event `cut`."""

    _closed = property(lambda self: self.cut.is_set())


def send(transport: paramiko.Transport, message: paramiko.Message) -> None:
    transport._send_user_message(message)


def handle_auth(handler: object, kinds: Iterable[int], deliver: Callable[[int, paramiko.Message], None]) -> None:
    """Have a transport whose `auth_handler` is `handler` pass on these kinds of message."""
    handler._handler_table = {kind: partial(deliver, kind) for kind in kinds}


def mark_authenticated(transport: paramiko.Transport) -> None:
    transport._auth_trigger()


def agent_on(stream: socket.socket) -> paramiko.agent.AgentSSH:
    agent = paramiko.agent.AgentSSH()
    agent._connect(stream)
    return agent


def as_listed(key: paramiko.AgentKey) -> paramiko.PKey:
    """Paramiko names an RSA certificate to the agent by its bare key, which the agent may not hold."""
    key.inner_key = None
    return key
