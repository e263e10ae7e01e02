"""A TCP stream through the master's proxy, which speaks WebSocket. Nothing here listens on a port.

`python tunnel.py MASTER USER SERVICE` is a ProxyCommand for ssh.
"""

import socket
import ssl
import sys
from contextlib import suppress
from typing import Any

import websocket

from hpckit.backends.determined import credentials
from hpckit.transports import console


class WebSocketStream:
    """A `Stream` to a shell's sshd, by the task's id, or to a declared port, by `ID:PORT`."""

    def __init__(self, master: str, service: str, token: str | None) -> None:
        trust = credentials.trust(master)
        tls: dict[str, Any] = {"ca_certs": trust} if isinstance(trust, str) else {}
        tls |= {} if trust else {"cert_reqs": ssl.CERT_NONE, "check_hostname": False}
        tls |= {"server_hostname": name} if (name := credentials.certificate_name()) else {}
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
        stream = WebSocketStream(master, service, next(iter(credentials.tokens(master, user)), None))
    except ConnectionError as error:
        sys.exit(f"no way to Determined's shell {service}: {error}")
    with suppress(OSError), console.forwarding_input(stream.sendall, stream.close):
        while data := stream.recv(1 << 20):
            console.write(1, data)


if __name__ == "__main__":
    main(*sys.argv[1:])
