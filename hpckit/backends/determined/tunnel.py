"""A TCP stream through the master's proxy, which speaks WebSocket. Nothing here listens on a port.

`python tunnel.py MASTER USER SERVICE` is a ProxyCommand for ssh.
"""

from __future__ import annotations

import os
import socket
import ssl
import sys
import threading
from contextlib import suppress
from typing import Any

import websocket

from hpckit.backends.determined import account


class Tunnel:
    """A `Stream` to a shell's sshd, by the task's id, or to a declared port, by `ID:PORT`."""

    def __init__(self, master: str, service: str, token: str | None) -> None:
        trust = account.trust(master)
        tls: dict[str, Any] = {"ca_certs": trust} if isinstance(trust, str) else {}
        tls |= {} if trust else {"cert_reqs": ssl.CERT_NONE, "check_hostname": False}
        tls |= {"server_hostname": name} if (name := account.certificate_name()) else {}
        self._rest = b""
        try:
            self._socket: Any = websocket.create_connection(
                f"ws{master.removeprefix('http')}/proxy/{service}/",
                timeout=30,
                header={"Authorization": f"Bearer {token}"} if token else {},
                sslopt=tls,
                suppress_origin=True,
                redirect_limit=0,
            )
        except (OSError, websocket.WebSocketException) as error:
            status = getattr(error, "status_code", None)
            raise ConnectionError(f"the master's proxy answers {status}" if status else str(error)) from None
        self._socket.settimeout(None)

    def recv(self, size: int, /) -> bytes:
        with suppress(OSError, websocket.WebSocketException):
            while not self._rest:
                kind, data = self._socket.recv_data()
                if kind == websocket.ABNF.OPCODE_CLOSE:
                    break
                self._rest = data
        data, self._rest = self._rest[:size], self._rest[size:]
        return data

    def sendall(self, data: bytes, /) -> None:
        try:
            self._socket.send_binary(data)
        except websocket.WebSocketException as error:
            raise ConnectionError(str(error)) from None

    def shutdown(self, how: int, /) -> None:
        """A WebSocket can't be half closed: the master ends the other direction too."""
        with suppress(OSError, websocket.WebSocketException):
            self._socket.send_close()

    def close(self) -> None:
        self.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            self._socket.abort()
        self._socket.shutdown()


def main(master: str, user: str, service: str) -> None:
    try:
        tunnel = Tunnel(master, service, next(iter(account.tokens(master, user)), None))
    except ConnectionError as error:
        sys.exit(f"no way to Determined's shell {service}: {error}")

    def send() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                tunnel.sendall(data)
        tunnel.close()

    threading.Thread(target=send, daemon=True).start()
    with suppress(OSError), open(1, "wb", closefd=False) as output:
        while data := tunnel.recv(1 << 20):
            output.write(data)
            output.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
