"""The stand-in's HTTP side: tokens, faults on request, and a record of all that crossed the wire."""

import json
import re
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from testcluster.determined import proxy
from testcluster.determined.api import ROUTES, Api
from testcluster.determined.config import ApiError, Json

VERSION = "0.38.1"  # Of the master that it stands in for, and of the real client in the tests.
LOSE_REPLY, LOSE_REQUEST = -1, -2
_GRPC_CODES = {400: 3, 401: 16, 404: 5, 501: 12, 503: 14}


class StandIn(ThreadingHTTPServer):
    """Serves on loopback while in a `with`. It needs root, for its containers' mounts."""

    def __init__(self, folder: Path, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _MasterHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.storage = folder / "storage"  # All that the agents have.
        self.storage.mkdir(parents=True)
        self.api = Api(folder / "tasks", self.storage)
        # For a route's name, what befalls its next requests: a status, LOSE_REPLY, LOSE_REQUEST, or 0 for nothing.
        self.faults: dict[str, list[int]] = {}
        self.exchanges: list[Json] = []

    def __enter__(self) -> "StandIn":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
        for task in self.api.tasks.values():
            task.kill()
        while any(task.state != "TERMINATED" for task in self.api.tasks.values()):
            time.sleep(0.02)


class _MasterHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StandIn

    def handle(self) -> None:
        with suppress(ConnectionError, ssl.SSLError):  # A client may stop reading a log.
            super().handle()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        user = self.server.api.tokens.get(self.headers.get("Authorization", "").removeprefix("Bearer "), "")
        try:
            if url.path == "/info":
                self._send(200, {"version": VERSION})
            elif service := re.fullmatch(r"/proxy/([\w-]+)(?::(\d+))?/", unquote(url.path)):
                self._proxy(service[1], int(service[2] or 0), user)
            else:
                self._route(url.path.removeprefix("/api/v1/"), user, dict(parse_qsl(url.query)), body)
        except ApiError as refusal:
            error = {"code": _GRPC_CODES.get(refusal.status, 2), "reason": HTTPStatus(refusal.status).phrase}
            self._send(refusal.status, {"error": error | {"error": str(refusal)}})

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _route(self, path: str, user: str, query: Json, body: Json) -> None:
        matches = ((re.fullmatch(pattern, f"{self.command} {path}"), name) for pattern, name in ROUTES.items())
        groups, name = next(((match.groups(), name) for match, name in matches if match), ((), ""))
        if not name:
            raise ApiError(404, "Not Found")
        if not user and name != "Login":
            raise ApiError(401, "invalid credentials")
        exchange: Json = {"name": name.format(*map(str.title, groups)), "method": self.command, "query": query}
        planned = self.server.faults.get(exchange["name"])
        if (fault := planned.pop(0) if planned else 0) > 0:
            raise ApiError(fault, "a fault that the test asked for")
        self.close_connection |= bool(fault)
        if fault == LOSE_REQUEST:
            return
        reply = self.server.api.answer(name, user, groups, query, body)
        self.server.exchanges.append(exchange)
        exchange |= {"body": body, "replies": [reply] if isinstance(reply, dict) else []}
        if fault != LOSE_REPLY:
            self._send(200, reply) if isinstance(reply, dict) else self._stream(reply, exchange["replies"])

    def _send(self, status: int, reply: Json) -> None:
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, results: Iterator[Json], sent: list[Json]) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for result in results:
            sent.append(result)
            data = json.dumps({"result": result}).encode() + b"\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def _proxy(self, task_id: str, port: int, user: str) -> None:
        """A shell's sshd is open to all, since it asks for its key. A declared port needs a login."""
        task = self.server.api.tasks.get(task_id)
        declared = task.config["environment"].get("proxy_ports", []) if task else []
        known = any(each["proxy_port"] == port and each.get("proxy_tcp") for each in declared)
        if not task or task.state != "RUNNING" or not (known if port else task.sshd_port):
            raise ApiError(404, f"service not found: {task_id}")
        if port and not user:
            raise ApiError(401, "invalid credentials")
        try:
            service = socket.create_connection(("127.0.0.1", port or task.sshd_port))
        except OSError as error:
            raise ApiError(502, f"error dialing: {error}") from None
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", proxy.accept_key(self.headers["Sec-WebSocket-Key"]))
        self.end_headers()
        self.close_connection = True
        with service:
            service.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            proxy.carry(self.connection, self.rfile, service)
