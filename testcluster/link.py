"""A slow and breakable network in front of a host: a TCP proxy on threads of the caller's process."""

import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from testcluster.client import Client

Direction = Literal["up", "down", "both"]


class Link:
    def __init__(self, client: Client, port: int, target: int, rtt_ms: float) -> None:
        self.client = client
        self.port = port
        self.rtt_ms = rtt_ms  # May be changed at any time.
        self.bytes_up = 0
        self.bytes_down = 0
        self.connections = 0
        self.cuts = 0
        self.closed = False
        self._target = target
        self._fuse: tuple[int, Direction] | None = None
        self._sockets: set[socket.socket] = set()
        self._lock = threading.RLock()
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", port), backlog=200)
        _background(self._accept)

    @property
    def ssh_config(self) -> Path:
        return self.client.ssh_config

    @property
    def profile(self) -> Path:
        """The `test` profile by way of this link. The cluster's other profiles lie beside it."""
        return self.client.profile("test")

    def cut(self) -> None:
        """Break every open connection now. New ones work."""
        with self._lock:
            self._fuse = None
            self.cuts += 1
            for end in self._sockets:
                _shut(end, socket.SHUT_RDWR)
            self._sockets.clear()

    def cut_after(self, count: int, direction: Direction = "both") -> None:
        """Let `count` more bytes through, then cut once."""
        with self._lock:
            self._fuse = (count, direction)

    def freeze(self) -> None:
        """Deliver nothing and close nothing, on new connections too, as when a VPN drops."""
        self._flowing.clear()

    def restore(self) -> None:
        """End a freeze, and call off a cut that hasn't happened yet."""
        with self._lock:
            self._fuse = None
        self._flowing.set()

    def close(self) -> None:
        """Break every connection, and refuse new ones."""
        self.closed = True
        _shut(self._listener, socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        self.restore()

    def __enter__(self) -> "Link":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                _background(self._serve, near)

    def _serve(self, near: socket.socket) -> None:
        with near, socket.socket() as far:
            with self._lock:
                self._sockets |= {near, far}
            with suppress(OSError):
                time.sleep(self.rtt_ms / 1000)  # TCP's own handshake.
                far.connect(("127.0.0.1", self._target))
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                up = _background(self._carry, near, far, "up")
                self._carry(far, near, "down")
                up.join()
            with self._lock:
                self._sockets -= {near, far}

    def _carry(self, source: socket.socket, sink: socket.socket, direction: Direction) -> None:
        # Reading runs ahead of delivery, so that delay doesn't limit bandwidth.
        in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue(256)
        reader = _background(self._read, source, in_flight)
        broken = False
        while True:
            due, data = in_flight.get()
            time.sleep(max(0, due - time.monotonic()))
            self._flowing.wait()
            if not data:
                break
            if broken or source not in self._sockets:
                continue  # What was under way is lost, and mustn't count towards the next cut.
            allowed, blown = self._admit(len(data), direction)
            try:
                sink.sendall(data[:allowed])
            except OSError:
                broken = True
                _shut(source, socket.SHUT_RDWR)
            if blown:
                self.cut()
        _shut(sink, socket.SHUT_WR)
        reader.join()

    def _read(self, source: socket.socket, in_flight: "queue.Queue[tuple[float, bytes]]") -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                in_flight.put((time.monotonic() + self.rtt_ms / 2000, data))
        in_flight.put((time.monotonic() + self.rtt_ms / 2000, b""))

    def _admit(self, size: int, direction: Direction) -> tuple[int, bool]:
        """How many of `size` bytes may pass, and whether the cut is then due."""
        with self._lock:
            blown = False
            if self._fuse and self._fuse[1] in (direction, "both"):
                left, watched = self._fuse
                size, blown = min(size, left), size >= left
                self._fuse = (left - size, watched)
            if direction == "up":
                self.bytes_up += size
            else:
                self.bytes_down += size
            return size, blown


def _background(work: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


def _shut(end: socket.socket, how: int) -> None:
    with suppress(OSError):
        end.shutdown(how)
