import io
import pkgutil
import re
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from hpckit import backends, feedback, threads
from hpckit.backends import rest
from hpckit.config import clusters
from hpckit.errors import HpckitError, NoConnectionError, UnreachableError

HANG_UP = 0


@pytest.fixture
def server(monkeypatch):
    """Answers with `statuses` in turn, and keeps the `bodies` that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            served.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            if status := served.statuses.pop(0):
                self.send_response(status)
                self.end_headers()

        do_PUT = do_POST

        def log_message(self, *words):
            pass

    monkeypatch.setattr(rest, "PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.bodies, served.url = [], f"http://127.0.0.1:{served.server_port}/"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def send(method, url, **arguments):
    with requests.Session() as session:
        session.trust_env = False
        return rest.send(session, method, url, data=io.BytesIO(b"whole"), **arguments)


def test_a_repeatable_request_outlasts_passing_faults_and_is_sent_whole_each_time(server):
    server.statuses = [503, HANG_UP, 200]
    assert send("PUT", server.url).status_code == 200
    assert server.bodies == [b"whole"] * 3


@pytest.mark.parametrize("fault", [502, HANG_UP])
def test_a_request_that_may_have_had_its_effect_is_not_sent_again(server, fault):
    server.statuses = [429, fault, 200]
    with pytest.raises(UnreachableError) as raised:
        send("POST", server.url)
    assert raised.value.maybe_sent
    assert server.statuses == [200]


def test_a_refusal_is_returned_at_once(server):
    server.statuses = [403, 200]
    assert send("PUT", server.url).status_code == 403


def test_a_closed_port_says_that_nothing_was_sent(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(NoConnectionError, match=r"can't reach 127.0.0.1:\d+: Connection refused"):
            send("POST", f"http://127.0.0.1:{closed.getsockname()[1]}/")


@pytest.mark.parametrize(
    ("extra", "module"),
    [("gce", "requests"), ("gce", "google"), ("determined", "requests"), ("determined", "websocket")],
)
def test_a_missing_extra_says_how_to_install_it_from_a_path_or_url(extra, module):
    # `logout` opens the backend, and fails on its own before any request.
    program = f"import sys; sys.modules[{module!r}] = None; from hpckit.cli import main; sys.exit(main())"
    result = subprocess.run([sys.executable, "-c", program, "logout", extra], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.search(rf"(?s)`{extra}` extra.*{module}.*checkout\[{extra}\].*git\+https", result.stderr)
    assert "pip install 'hpckit" not in result.stderr


@pytest.mark.parametrize(
    ("profile", "opener"),
    [
        (
            "extends: gce\nworkdir: gs://bucket/runs\ngce: {project: p, zones: [us-east1-b], endpoint: 'URL'}",
            "google.auth.transport.requests.AuthorizedSession.__init__",
        ),
        ("scheduler: determined\ndetermined: {master: 'URL', user: alice}", "requests.Session.__init__"),
    ],
    ids=["gce", "determined"],
)
@pytest.mark.offline
def test_threads_that_come_at_once_share_one_session(server, tmp_path, monkeypatch, profile, opener):
    opened, real = [], pkgutil.resolve_name(opener)

    def open_slowly(session, *arguments, **keywords):
        opened.append(session)
        time.sleep(0.1)
        real(session, *arguments, **keywords)

    def poll(_):
        with pytest.raises(HpckitError, match=r"501|not logged in"):  # The server has no GET.
            backend.poll([], known=())

    (tmp_path / "service.yaml").write_text(profile.replace("URL", server.url.rstrip("/")))
    with feedback.Context(feedback.Listener()):
        backend = backends.connect(clusters.load(str(tmp_path / "service.yaml")))
        monkeypatch.setattr(opener, open_slowly)
        threads.fan_out(poll, range(4))
    assert len(opened) == 1
