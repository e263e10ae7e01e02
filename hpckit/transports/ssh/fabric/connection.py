"""A connection made by Fabric, with the checks that Fabric leaves out."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import fabric
import paramiko

from hpckit import feedback, threads
from hpckit.errors import HpckitError, NoConnectionError
from hpckit.transports.base import Stream
from hpckit.transports.framing import Channel
from hpckit.transports.ssh import sockets, variables
from hpckit.transports.ssh.config import Hop
from hpckit.transports.ssh.connection import (
    CHECK_NETWORK,
    CHECK_SERVER,
    MISSED_KEEPALIVES,
    BusyError,
    LostError,
    SshConnection,
    UnsupportedError,
    keepalive_seconds,
)
from hpckit.transports.ssh.fabric import private, terminal
from hpckit.transports.ssh.fabric.auth import Authenticator
from hpckit.transports.ssh.fabric.known_hosts import KnownHosts
from hpckit.transports.ssh.fabric.terminal import BROKEN
from hpckit.transports.ssh.prompts import Prompter

# Its thread logs a traceback for every failure, which Python would print for want of a handler, and a program that
# has set up logging, as Hydra does, among its own lines.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False

_WINDOW = 8 << 20  # What may be in flight towards us: 160 MB/s at 50 ms.
_PACKET = 128 << 10
_PIECE = 32_500  # Wrapped for a jump host, this still fits one of sshd's 32 KiB packets.


class FabricConnection:
    def __init__(self, hop: Hop, stream: Stream, prompter: Prompter, timeout_seconds: int) -> None:
        self.name = hop.address.name
        self.gateways: list[SshConnection] = []  # Jump hosts that serve only this connection.
        self._timeout, self._patience = timeout_seconds, hop.patience(timeout_seconds)
        self._variables = hop.variables
        self._socket = _ReadAheadSocket(stream)
        began = time.monotonic()
        try:
            self._transport = self._open(hop, prompter)
        except BaseException as error:
            self._socket.close()
            if not isinstance(error, BROKEN):
                raise
            stderr = stream.stderr() if isinstance(stream, sockets.Proxy) else ""
            raise self._explain(error, hop, stderr, time.monotonic() - began) from None
        threads.start(self._watch)

    @property
    def alive(self) -> bool:
        return self._transport.is_active() and not self._socket.cut.is_set()

    def session(self, command: str, *, x11: bool = False) -> Channel:
        channel = self._session(x11)
        self._request(channel, "exec", command, reply=True)  # `exec_command` would spend a round trip on the reply.
        return _FabricChannel(channel, self)

    def terminal(self, command: str, *, x11: bool) -> int:
        with self._session(x11) as channel, suppress(*BROKEN):
            status = terminal.run(channel, command, variables.resolve(self._variables).get("TERM"))
            if status >= 0 or self.alive:
                return status % 256
        if not self.alive:
            raise LostError(self.name).midway()
        raise HpckitError(f"{self.name} refuses to open a terminal")

    def open_port(self, host: str, port: int) -> Stream:
        try:
            source = ("127.0.0.1", 0)
            channel = self._transport.open_channel("direct-tcpip", (host, port), source, timeout=self._timeout)
        except BROKEN as error:
            if not self.alive:
                raise LostError(self.name) from None
            forbidden = getattr(error, "code", None) == paramiko.common.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
            verb = "forbids forwarding to" if forbidden else "can't connect to"
            raise ConnectionError(f"{self.name} {verb} {host}:{port}") from None
        return _FabricChannel(channel, self)

    def close(self) -> None:
        self._socket.close()
        for gateway in self.gateways:
            gateway.close()

    def _open(self, hop: Hop, prompter: Prompter) -> paramiko.Transport:
        known, login = KnownHosts(hop), Authenticator(hop, prompter, self._patience)

        class Ranking(private.GcmTransport):
            @property
            def preferred_keys(self) -> list[str]:
                return known.rank(super().preferred_keys)

            @property
            def preferred_kex(self) -> list[str]:
                return [name for name in super().preferred_kex if hop.permits("kexalgorithms", name)]

            @property
            def preferred_ciphers(self) -> list[str]:
                return [name for name in super().preferred_ciphers if hop.permits("ciphers", name)]

            @property
            def preferred_macs(self) -> list[str]:
                return [name for name in super().preferred_macs if hop.permits("macs", name)]

        class Verify(paramiko.MissingHostKeyPolicy):
            """The client is given no keys, so every host's is missing, and comes here."""

            def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
                certificate = key.public_blob.key_blob if key.public_blob else None
                login.may_ask &= known.check(key.get_name(), key.asbytes(), certificate, prompter)

        self._fabric = fabric.Connection(
            hop.host,
            user=hop.user,
            port=hop.port,
            config=fabric.Config(lazy=True),  # Reads no file: `hop` has ssh's own reading of ssh_config.
            connect_timeout=self._patience,
            connect_kwargs={
                "sock": self._socket,
                "transport_factory": partial(Ranking, default_window_size=_WINDOW, default_max_packet_size=_PACKET),
                "auth_strategy": login,
                "banner_timeout": self._patience,
            },
        )
        self._fabric.client.set_missing_host_key_policy(Verify())
        self._fabric.open()
        transport: paramiko.Transport = self._fabric.transport
        return transport

    def _explain(self, error: BaseException, hop: Hop, stderr: str, seconds: float) -> HpckitError:
        problem = f"can't reach {sockets.describe(hop)}"
        if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
            lists = "Ciphers, MACs, KexAlgorithms and HostKeyAlgorithms"
            problem += f": Fabric lacks what the host and ssh_config's {lists} allow: {error}"
            return UnsupportedError(problem, "set `transport: openssh` in the profile")
        if stderr:
            return NoConnectionError(f"{problem}: its ProxyCommand says: {stderr}", CHECK_NETWORK)
        if seconds >= self._patience and not self._socket.ended:
            return NoConnectionError(f"{problem}: no answer in {self._patience} s", CHECK_NETWORK)
        return NoConnectionError(f"{problem}: it closed the connection before the login", CHECK_SERVER)

    def _session(self, x11: bool) -> paramiko.Channel:
        try:
            channel = self._transport.open_session()  # `_watch` sets the time limit.
        except BROKEN:
            raise BusyError(self.name) if self.alive else LostError(self.name) from None
        if x11 and not terminal.forward_x11(channel):
            feedback.warn(f"{self.name} refuses to forward X11")
            return self._session(False)  # Paramiko closes a channel whose request failed.
        for name, value in variables.resolve(self._variables).items():
            self._request(channel, "env", name, value, reply=False)  # sshd drops those that AcceptEnv doesn't name.
        return channel

    def _request(self, channel: paramiko.Channel, kind: str, *fields: str, reply: bool) -> None:
        request = paramiko.Message().add_byte(paramiko.common.cMSG_CHANNEL_REQUEST)
        request.add_int(channel.remote_chanid).add_string(kind).add_boolean(reply)
        for field in fields:
            request.add_string(os.fsencode(field))
        with suppress(*BROKEN):
            private.send(self._transport, request)

    def _watch(self) -> None:
        # Counting intervals, not seconds, so that a suspended process doesn't wake to find itself late.
        missed = 0
        while missed <= MISSED_KEEPALIVES and not self._socket.cut.wait(keepalive_seconds(self._timeout)):
            missed, self._socket.heard = 0 if self._socket.heard else missed + 1, False
            if missed == 1:
                threads.start(self._ping)  # A send may block.
        self.close()

    def _ping(self) -> None:
        with suppress(*BROKEN):
            self._transport.global_request("keepalive@openssh.com")


class _ReadAheadSocket(private.Closable):
    """What Paramiko takes for a socket. It reads ahead, as Paramiko asks for each header by itself."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._ahead = memoryview(b"")
        self.cut = threading.Event()
        self.heard = self.ended = False

    def recv(self, size: int) -> bytes:
        if not self._ahead:
            self._ahead = memoryview(b"" if self.cut.is_set() else self._stream.recv(1 << 18))
            self.heard, self.ended = True, not self._ahead and not self.cut.is_set()
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return bytes(data)

    def send(self, data: bytes) -> int:
        self._stream.sendall(data)
        return len(data)

    def settimeout(self, seconds: float) -> None:
        """Paramiko polls only to see if it was closed, and `close` wakes it."""

    def close(self) -> None:
        if not self.cut.is_set():
            self.cut.set()
            if isinstance(self._stream, socket.socket):
                with suppress(OSError):
                    self._stream.shutdown(socket.SHUT_RDWR)
            self._stream.close()


class _FabricChannel:
    """A `Channel` for a session, and a `Stream` for a port."""

    def __init__(self, channel: paramiko.Channel, connection: FabricConnection) -> None:
        self._channel, self._connection = channel, connection
        self._hung_up = self._torn = False

    def recv(self, size: int) -> bytes:
        return self._read(self._channel.recv, size)

    def recv_stderr(self, size: int) -> bytes:
        return self._read(self._channel.recv_stderr, size)

    def sendall(self, data: bytes) -> None:
        sent = 0
        while sent < len(data):
            count = 0
            with suppress(*BROKEN):
                count = self._channel.send(data[sent : sent + _PIECE])
            if not count:
                raise BrokenPipeError(f"the stream to {self._connection.name} is closed")
            sent += count

    def send_eof(self) -> None:
        with suppress(*BROKEN):
            self._channel.shutdown_write()

    def shutdown(self, how: int) -> None:
        self.send_eof() if how == socket.SHUT_WR else self.close()

    def close(self) -> None:
        self._hung_up = True
        with suppress(*BROKEN):
            self._channel.close()

    def failure(self, *, began: bool) -> HpckitError | None:
        # sshd sends end-of-file after the last byte of both streams. A broken connection sends none.
        whole = self._channel.eof_received and not self._torn
        if whole or (self._connection.alive and not self._hung_up and not began):
            return None
        return LostError(self._connection.name).midway()

    def _read(self, take: Callable[[int], bytes], size: int) -> bytes:
        try:
            return b"" if self._torn else take(size)
        except BROKEN:
            # Paramiko drops a piece whose receipt it can't acknowledge. Reading on would leave a hole.
            self._torn = True
            return b""
