"""Runs inside the job, on its Python: starts JupyterLab with a token that no command line or log shows.

Options on the command line beat the user's own configuration, which may have turned the token off.
"""

import logging
import os
import secrets
import socket
import sys

import jupyter_server  # type: ignore[import-not-found]
from jupyterlab.labapp import LabApp  # type: ignore[import-not-found]

ready, token = sys.argv.pop(), secrets.token_hex(24)
with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]

sys.argv += [
    "--no-browser",
    "--allow-root",
    "--ServerApp.ip=127.0.0.1",
    f"--ServerApp.port={port}",
    "--ServerApp.port_retries=100",
    "--ServerApp.base_url=/",
    "--ServerApp.certfile=",
    "--ServerApp.keyfile=",
    f"--ServerApp.root_dir={os.path.realpath('.')}",
    f"--{'IdentityProvider' if jupyter_server.version_info[0] > 1 else 'ServerApp'}.token={token}",
]
# Jupyter logs the addresses of failed requests, and of the pages that they came from.
plain = logging.StreamHandler.format
logging.StreamHandler.format = lambda self, record: plain(self, record).replace(token, "...")  # type: ignore[method-assign]

server = LabApp.initialize_server(sys.argv[1:])
# Only now is the port certain: another program may have taken the first one.
with open(ready, "w") as file:  # noqa: PTH123
    file.write(f"{server.port} {token}\n")
server.start()
