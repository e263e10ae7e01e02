"""Machines behind SSH: which connection to use, and what to do when it is full or lost."""

from __future__ import annotations

import os
import re
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from hpckit import feedback
from hpckit.errors import HpckitError, NoConnectionError
from hpckit.transports.base import Process, Stream, Transport
from hpckit.transports.held import Slot
from hpckit.transports.link import BusyError, Link, LostError
from hpckit.transports.mux import Master
from hpckit.transports.script import REMOTE_COMMAND, Script, Wire, encode
from hpckit.transports.settings import Ssh

if TYPE_CHECKING:
    from hpckit.transports.fresh import Dialler
    from hpckit.transports.route import Hop

T = TypeVar("T")

# A terminal's stdin is the user's, so its script waits in a private file, which removes itself.
_STORE = 'file=$(mktemp /tmp/hpckit.XXXXXXXXXX) && cat >"$file" && echo "$file"'
_STORED = b'rm -f -- "$0"; exec <&9 9<&-; '
# The outer shell outlives Ctrl-C, to turn a death by signal into an exit status.
_RUN_STORED = """exec sh -c 'trap : INT QUIT; bash -l "$0" 9<&0 </dev/null; exit $?' """
_QUEUE_SECONDS = 2


class Remote(Transport):
    def __init__(self, ssh: Ssh, realm: Hashable) -> None:
        self._ssh, self._realm = ssh, realm
        self._lock = threading.Lock()
        self._wanted = threading.Event()
        self._warming = False
        self._link: Link | None = None
        self._waiting: dict[Link, Wire] = {}  # A shell that a warm-up has started, ready for a script.
        self._spares: list[Link] = []
        self._nodes: dict[str, Node] = {}
        self._dead: set[str] = set()
        self._failure: HpckitError | None = None
        self._failures_seen = self._closings = 0

    @abstractmethod
    def _connect(self, *, spare: bool = False) -> Link:
        """A spare is a further connection of this command's own, made without any question."""

    @abstractmethod
    def _settings(self, link: Link) -> Hop: ...

    def start(self, script: str) -> Process:
        text = encode(script)
        wire = self._retrying(lambda link: self._waiting.pop(link, None) or link.session(REMOTE_COMMAND))
        return Script(wire, text)

    def open_port(self, host: str, port: int) -> Stream:
        return self._retrying(lambda link: link.open_port(host, port))

    def terminal(self, script: str, *, x11: bool = False) -> int:
        from hpckit.transports import console

        if x11 and not os.environ.get("DISPLAY"):
            feedback.warn("no X11: DISPLAY is not set on this machine")
            x11 = False
        text = encode(script)
        if not console.is_terminal():
            wire = self._retrying(lambda link: link.session(REMOTE_COMMAND, x11=x11))
            return console.pass_through(Script(wire, text, partial(console.write, 2)))
        link, file = self._retrying(lambda link: (link, _store(link, text)))
        deadline = time.monotonic() + self._ssh.timeout_seconds
        while True:
            try:
                return link.terminal(_RUN_STORED + file, x11=x11)
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def hop(self, host: str) -> Transport:
        return self._nodes.setdefault(host, Node(self, host))

    def warm_up(self) -> None:
        def connect() -> None:
            with self._lock, suppress(HpckitError):
                if not self._wanted.is_set():
                    link = self._ensure()
                    self._waiting = {link: link.session(REMOTE_COMMAND)}

        if not self._warming:
            self._warming = True
            threading.Thread(target=connect, daemon=True).start()

    def close(self) -> None:
        self._closings += 1
        for node in list(self._nodes.values()):
            node.close()
        links, self._link, self._spares = [*self._spares, self._link], None, []
        for link in filter(None, links):
            link.close()

    def _current(self) -> Link:
        seen = self._failures_seen
        self._wanted.set()
        with self._lock:
            # Whoever waited for an attempt shares its failure, instead of asking or timing out in turn.
            # So does the first use after a warm-up.
            try:
                if self._failure and (seen != self._failures_seen or not seen):
                    raise self._failure
                return self._ensure()
            except HpckitError:
                self._failures_seen += 1
                raise

    def _ensure(self) -> Link:
        link, closings = self._link, self._closings
        if link and link.alive:
            return link
        if link:
            link.close()
            if isinstance(link, Master):
                self._dead.add(link.path)
        self._link = self._failure = None
        try:
            link = self._connect()
        except HpckitError as error:
            self._failure = error
            raise
        if closings != self._closings:
            link.close()
            raise LostError(link.name)
        self._link = link
        return link

    def _retrying(self, use: Callable[[Link], T]) -> T:
        """Nothing has run when `use` fails, so it is safe to wait for a free session or to reconnect."""
        waited, pause, losses, tried_spare = 0.0, 0.02, 0, False
        while True:
            link = self._current()
            try:
                return use(link)
            except LostError:
                losses += 1
                if losses > 2:
                    raise
            except BusyError:
                if waited >= _QUEUE_SECONDS and not tried_spare:
                    tried_spare = True
                    with suppress(NoConnectionError):
                        self._spares.append(self._connect(spare=True))
                for spare in self._spares:
                    with suppress(BusyError, LostError):
                        return use(spare)
                if waited > 2 * self._ssh.timeout_seconds:
                    raise
                time.sleep(pause)
                waited, pause = waited + pause, min(2 * pause, 0.5)

    def _dialler(self, *, silent: bool = False) -> Dialler:
        from hpckit.transports.fresh import Dialler
        from hpckit.transports.prompts import Prompter

        return Dialler(self._ssh, Prompter(self._realm, ready=self._wanted, silent=silent), self._dead)


class Node(Remote):
    """A machine behind another. Behind a held connection, its own is held too."""

    def __init__(self, login: Remote, host: str) -> None:
        super().__init__(login._ssh, login._realm)
        self._login, self._host = login, host

    def _connect(self, *, spare: bool = False) -> Link:
        gateway = self._login._current()
        if spare or not isinstance(gateway, Master) or gateway.disposable:
            return self._log_in(gateway, None, spare)
        slot = Slot(self._ssh, f"behind {self._host}")
        if not Slot(self._ssh).wanted():  # The master is the user's, and so is the choice of what to hold.
            return self._log_in(gateway, None, spare)
        with slot.locked():
            return slot.attach() or self._log_in(gateway, slot, spare)

    def _log_in(self, gateway: Link, slot: Slot | None, silent: bool) -> Link:
        return self._dialler(silent=silent).log_in(self._settings(gateway), gateway, slot)

    def _settings(self, link: Link) -> Hop:
        from hpckit.transports import route

        return route.node(self._ssh, self._host, self._login._settings(self._login._current()))


def _store(link: Link, text: bytes) -> str:
    process = Script(link.session(REMOTE_COMMAND), encode(_STORE))
    try:
        with suppress(ConnectionError), process.stdin:
            process.stdin.write(_STORED + text)
        file = process.stdout.read().decode(errors="replace").strip()
        status, stderr = process.wait()
    finally:
        process.close()
    if status or not re.fullmatch(r"[\w/.]+", file):
        raise HpckitError(f"can't write to /tmp on {link.name}: {stderr.strip()}")
    return file
