"""The master's TCP proxy: binary WebSocket messages (RFC 6455) on one side, a socket on the other."""

import base64
import hashlib
import socket
import struct
import threading
from contextlib import suppress
from io import BufferedIOBase

_CLOSE, _PING = 8, 9


def accept_key(key: str) -> str:
    return base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()).decode()


def carry(client: socket.socket, frames: BufferedIOBase, service: socket.socket) -> None:
    """Until either side closes."""

    def answer() -> None:
        with suppress(OSError):
            while data := service.recv(0xFFFF):
                size = bytes([len(data)]) if len(data) < 126 else struct.pack("!BH", 126, len(data))
                client.sendall(b"\x82" + size + data)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    answering = threading.Thread(target=answer, daemon=True)
    answering.start()
    with suppress(OSError):
        while len(head := frames.read(2)) == 2 and (kind := head[0] & 0x0F) != _CLOSE:
            size = head[1] & 0x7F
            if size >= 126:
                size = int.from_bytes(frames.read(2 if size == 126 else 8), "big")
            mask, data = frames.read(4), frames.read(size)
            masks = (mask * (size // 4 + 1))[: len(data)]
            if kind < _PING:
                service.sendall((int.from_bytes(data, "big") ^ int.from_bytes(masks, "big")).to_bytes(len(data), "big"))
    with suppress(OSError):
        service.shutdown(socket.SHUT_RDWR)
    answering.join()
