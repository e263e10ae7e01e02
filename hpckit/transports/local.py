"""This machine."""

import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hpckit.errors import HpckitError, UnreachableError
from hpckit.transports.base import Process, Stream, Transport
from hpckit.transports.pipes import Pipes
from hpckit.transports.script import LOCAL_COMMAND, Script, encode
from hpckit.transports.settings import Ssh

_NO_BASH = ("this machine has no bash to run jobs with", "install bash, or name a cluster with --cluster")


class Local(Transport):
    """Scripts inherit the caller's environment and start in the home folder, as they do after a login."""

    def __init__(self, route_to: Callable[[str], Ssh] = lambda host: Ssh((host,))) -> None:
        self._route_to = route_to
        self._nodes: dict[str, Transport] = {}

    def start(self, script: str) -> Process:
        text = encode(script)
        try:
            return Script(_Wire(LOCAL_COMMAND, cwd=_home()), text)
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
        with tempfile.TemporaryFile() as file:
            file.write(encode(script))
            file.seek(0)
            fd = file.fileno()
            reader = f'eval "exec {fd}<&-; $(cat <&{fd})"'
            try:
                return run_in_foreground(["bash", "-c", reader], cwd=_home(), pass_fds=[fd])
            except FileNotFoundError:
                raise HpckitError(*_NO_BASH) from None

    def hop(self, host: str) -> Transport:
        from hpckit.transports.cluster import Cluster

        return self._nodes.setdefault(host, Cluster(self._route_to(host), realm=Local))

    def close(self) -> None:
        for node in list(self._nodes.values()):
            node.close()


def run_in_foreground(command: Sequence[str], **options: Any) -> int:
    """Run a command on this process's streams. Ctrl-C is the command's to handle."""
    main = threading.current_thread() is threading.main_thread()
    # A handler, since the child would inherit SIG_IGN.
    previous = signal.signal(signal.SIGINT, lambda *_: None) if main else None
    try:
        status = subprocess.call(command, **options)
    finally:
        if main:
            signal.signal(signal.SIGINT, previous)
    return status if status >= 0 else 128 - status


class _Wire(Pipes):
    def failure(self, *, began: bool) -> HpckitError | None:
        return UnreachableError("hpckit hung up on its own command") if self.closed else None


def _home() -> Path:
    home = Path.home()
    return home if home.is_dir() else Path(home.anchor)
