"""A webhook on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.user import until

TOKEN = "T0secretB0path9XyZ"


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/{TOKEN}"
        self.status = 200  # With None, it never answers.
        self.requests, self.messages = [], []  # The second has those that it didn't refuse.
        self.closing = threading.Event()

    def await_messages(self, count):
        return until(lambda: len(self.messages) >= count and self.messages, 60)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if not (data := self.rfile.read(int(self.headers["Content-Length"]))):
            return
        body, status = json.loads(data), self.server.status
        if status in (200, None):
            self.server.messages.append(body["message"])
        self.server.requests.append((self.path, self.headers, body))
        if status is None:
            self.server.closing.wait()
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with Hook() as hook:
        threading.Thread(target=hook.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hook
        finally:
            hook.closing.set()
            hook.shutdown()
