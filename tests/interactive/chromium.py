"""One page in headless Chromium, driven over its DevTools protocol."""

import base64
import json
import os
import signal
import subprocess

import websocket

from tests.interactive.live import web
from tests.user import until

_FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--window-size=1280,800", "--remote-debugging-port=0"),
    # Nothing but loopback is reached.
    *("--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
)


class Page:
    def __init__(self, program, profile, address):
        command = [program, *_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={profile}"]
        self._profile, self._address = profile, address
        self._browser = subprocess.Popen([*command, "about:blank"], stderr=subprocess.DEVNULL, start_new_session=True)

    def __enter__(self):
        try:
            file = self._profile / "DevToolsActivePort"
            port = until(lambda: file.exists() and file.read_text().split()[:1])[0]
            pages = until(lambda: [t for t in web().get(f"http://127.0.0.1:{port}/json").json() if t["type"] == "page"])
            options = {"suppress_origin": True, "http_no_proxy": ["127.0.0.1"], "timeout": 120}
            self._socket = websocket.create_connection(pages[0]["webSocketDebuggerUrl"], **options)
            self._call("Page.navigate", url=self._address)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        os.killpg(self._browser.pid, signal.SIGKILL)
        self._browser.wait()

    def text(self):
        return self._call("Runtime.evaluate", expression="document.body.innerText").get("result", {}).get("value", "")

    def photograph(self, path):
        path.write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while "id" not in (reply := json.loads(self._socket.recv())):
            pass
        return reply.get("result", {})
