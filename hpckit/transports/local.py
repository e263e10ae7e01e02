"""This machine."""

import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from hpckit.errors import HpckitError, UnreachableError
from hpckit.transports import console
from hpckit.transports.base import Process, Stream, Transport, log_request
from hpckit.transports.framing import LOCAL_COMMAND, Script, after_login, encode
from hpckit.transports.pipes import Pipes
from hpckit.transports.ssh.settings import Ssh

_NO_BASH = ("this machine has no bash to run jobs with", "install bash, or name a cluster with --cluster")


class Local(Transport):
    """Scripts inherit the caller's environment and start in the home folder, as they do after a login."""

    def __init__(self, route_to: Callable[[str], Ssh] = lambda host: Ssh((host,))) -> None:
        self._route_to = route_to
        self._nodes: dict[str, Transport] = {}

    def start(self, script: str) -> Process:
        text = encode(script)
        try:
            return Script(_LocalChannel(LOCAL_COMMAND, cwd=_home()), text, "local")
        except FileNotFoundError:
            raise HpckitError(*_NO_BASH) from None

    def open_port(self, host: str, port: int) -> Stream:
        try:
            stream = socket.create_connection((host, port), timeout=20)
        except OSError as error:
            raise ConnectionError(f"can't connect to {host}:{port}: {error}") from None
        stream.settimeout(None)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return stream

    def terminal(self, script: str, *, x11: bool = False) -> int:
        with tempfile.TemporaryFile() as file, log_request("local", script) or nullcontext():
            file.write(after_login(script))
            file.seek(0)
            fd = file.fileno()
            reader = f'builtin eval "$(builtin command cat <&{fd})" {fd}<&- 9<&0'
            try:
                # Ctrl-C is the command's to handle. This takes a handler, since the child would inherit SIG_IGN.
                with console.handling(signal.SIGINT, lambda: None):
                    status = subprocess.call(["bash", "-c", reader], cwd=_home(), pass_fds=[fd])
            except FileNotFoundError:
                raise HpckitError(*_NO_BASH) from None
        return status if status >= 0 else 128 - status

    def hop(self, host: str) -> Transport:
        from hpckit.transports.ssh.login_node import LoginNode

        return self._nodes.setdefault(host, LoginNode(self._route_to(host), realm=Local))

    def close(self) -> None:
        for node in list(self._nodes.values()):
            node.close()


class _LocalChannel(Pipes):
    def failure(self, *, began: bool) -> HpckitError | None:
        return UnreachableError("hpckit hung up on its own command") if self.closed else None


def _home() -> Path:
    home = Path.home()
    return home if home.is_dir() else Path(home.anchor)
