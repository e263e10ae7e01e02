"""A port on this machine's loopback, whose connections are carried somewhere else."""

import socket
import sys
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress

from hpckit import feedback, threads
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.transports import Stream

LOOPBACK = "127.0.0.1"
_RECONNECT_SECONDS = 60  # How long a client waits for a lost connection to come back.


def listen(port: int) -> socket.socket:
    """Port 0 stands for any free one."""
    server = socket.socket()
    # Elsewhere this option would also let us take a port that another program is using.
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
    try:
        server.bind((LOOPBACK, port))
        server.listen(128)
    except OSError as error:
        server.close()
        raise InputError(f"can't listen on port {port}: {error.strerror}", "leave out --port") from None
    return server


def listen_for(name: str) -> socket.socket:
    """A name gets the same port each time, if that is free. So an open tab still works when the user comes back."""
    with suppress(InputError):
        return listen(20000 + zlib.crc32(name.encode()) % 12000)
    return listen(0)


class Tunnel:
    """Each client asks `connect` anew, so the port outlives a lost connection to the cluster."""

    def __init__(self, server: socket.socket, connect: Callable[[], Stream]) -> None:
        self.port: int = server.getsockname()[1]
        self._server, self._connect = server, connect
        self._last_warning = ""
        self._closed = threading.Event()
        threads.start(self._accept)

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)  # On Linux, only this wakes `accept`.
        self._server.close()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                client, _ = self._server.accept()
            except OSError:  # Closed, or out of descriptors for now.
                self._closed.wait(0.2)
            else:
                threads.start(self._serve, client)

    def _serve(self, client: socket.socket) -> None:
        with client:
            try:
                remote = self._open()
            except (HpckitError, OSError) as error:
                if str(error) != self._last_warning and not self._closed.is_set():
                    self._last_warning = str(error)
                    feedback.warn(self._last_warning)
                return
            self._last_warning = ""
            with closing(remote), suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                upward = threads.start(_copy, client, remote)
                _copy(remote, client)
                upward.join()

    def _open(self) -> Stream:
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while True:
            try:
                return self._connect()
            except UnreachableError:
                if time.monotonic() > deadline or self._closed.wait(2):
                    raise


def _copy(source: Stream, sink: Stream) -> None:
    try:
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except (OSError, ValueError):
        for stream in (source, sink):
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
