"""What a user's browser and ssh would do with the live commands."""

import json
import os
import shutil
import socket
import subprocess
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import requests
import websocket

from tests import stacks
from tests.services import require

# Serves the job's folder on a port of its own choosing, and logs it.
WEB_SERVER = "/usr/bin/python3 -u -m http.server 0 --bind 127.0.0.1"


def venv():
    """One with JupyterLab and TensorBoard, which the cluster's user can run."""
    require(shutil.which("uv") and Path(stacks.SYSTEM_PYTHON).exists(), "uv or the system's Python is missing")
    return str(stacks.venv("live"))


def web():
    session = requests.Session()
    session.trust_env = False  # No proxy.
    return session


def address(child):
    """The line that a live command prints once it works."""
    line = child.stdout.readline().strip()
    assert line.startswith("http://127.0.0.1:"), child.communicate()
    return line


def active(user, name):
    """The runs of this name that are not over. The user finds those of earlier tests on the cluster too."""
    runs = json.loads(user("status", "--json").stdout)
    return [run for run in runs if run["name"] == name and run["state"] in ("pending", "running")]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def processes(text):
    """The command lines of this machine's processes that hold the text."""
    found = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True, errors="replace")
    return [line for line in found.stdout.splitlines() if text in line]


def ssh(user, *words, program="ssh", **options):
    config = Path(os.environ["HOME"], ".config/hpckit/ssh_config")
    command = [program, "-F", config, "-o", "BatchMode=yes", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | user.env, **options)


class Lab:
    """`hpckit jupyter`, and a client of the server behind it."""

    def __init__(self, user, *words, **options):
        self.command = user.start("jupyter", "--no-browser", *words, **options)
        self.address = address(self.command)
        self.port, self.token = urlsplit(self.address).port, self.address.rpartition("token=")[2]

    def call(self, method, path, token=None, **options):
        headers = {"Authorization": f"token {token or self.token}"} if token != "" else {}
        return web().request(method, f"http://127.0.0.1:{self.port}{path}", headers=headers, timeout=120, **options)

    def new_kernel(self):
        return self.call("POST", "/api/kernels").json()["id"]

    def execute(self, kernel, code):
        """What a cell prints."""
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "test", "version": "5.3"}
        request = {"header": header, "parent_header": {}, "metadata": {}, "content": {"code": code, "silent": False}}
        url, printed = f"ws://127.0.0.1:{self.port}/api/kernels/{kernel}/channels", ""
        options = {"header": [f"Authorization: token {self.token}"], "http_no_proxy": ["127.0.0.1"], "timeout": 120}
        with closing(websocket.create_connection(url, **options)) as channel:
            channel.send(json.dumps(request | {"channel": "shell"}))
            while True:
                message = json.loads(channel.recv())
                if message["parent_header"].get("msg_id") == header["msg_id"]:
                    assert message["msg_type"] != "error", message["content"]
                    printed += message["content"].get("text", "")
                    if message["content"].get("execution_state") == "idle":
                        return printed.strip()
