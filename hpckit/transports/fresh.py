"""Getting a link when hpckit holds none: the user's own master, or a new login by Fabric or OpenSSH."""

import os
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from hpckit import feedback, folders
from hpckit.errors import NoConnectionError
from hpckit.transports import dialling, route
from hpckit.transports.held import Slot, digest
from hpckit.transports.link import Link, RefusedError
from hpckit.transports.mux import Master
from hpckit.transports.prompts import Prompter
from hpckit.transports.route import Hop
from hpckit.transports.settings import Ssh

_SHUN_SECONDS = 600


class Dialler:
    """One attempt to reach a cluster. `dead` names the user's masters that have stopped answering."""

    def __init__(self, ssh: Ssh, prompter: Prompter, dead: set[str]) -> None:
        self._ssh, self._prompter, self._dead = ssh, prompter, dead
        self._gateways: dict[str, Link | NoConnectionError] = {}
        self.target = cache(lambda host: route.target(ssh, host))

    def users_master(self, hop: Hop) -> Master | None:
        path = hop.get("controlpath")
        if not path or path in self._dead or self._ssh.transport == "fabric" or os.name != "posix":
            return None
        try:
            master = Master(path, hop.address.name, self._ssh.timeout_seconds)
        except OSError:
            return None
        master.watch()
        return master

    def first_of(self, hosts: Sequence[str], slot: Slot | None = None) -> Link:
        """Log in to the first host that answers."""
        failures: list[NoConnectionError] = []
        slow: list[str] = []
        try:
            for host in sorted(hosts, key=_timed_out_lately):
                began = time.monotonic()
                try:
                    link = self.log_in(self.target(host), None, slot)
                except NoConnectionError as error:
                    # The logins share one account, so a second try would only repeat the questions.
                    if isinstance(error, RefusedError) and host in self._ssh.hosts:
                        raise
                    failures.append(error)
                    slow += [host] * (time.monotonic() - began >= self._ssh.timeout_seconds)
                else:
                    for failure in failures:
                        feedback.warn(f"{failure.problem}; using {host}")
                    _remember_time_outs(slow)
                    return link
        finally:
            for gateway in self._gateways.values():
                if not isinstance(gateway, NoConnectionError):
                    gateway.close()
        problems = dict.fromkeys(failure.problem for failure in failures)
        raise NoConnectionError("\n  ".join(problems), failures[0].fix)

    def log_in(self, hop: Hop, gateway: Link | None, slot: Slot | None) -> Link:
        if isinstance(gateway, Master):
            return self._by_openssh(hop, gateway, slot)
        if gateway:
            return self._by_fabric(hop, gateway, [])
        if slot or self._ssh.transport == "openssh":
            return self._by_openssh(hop, None, slot)
        # Importing takes as long as several round trips, so dial meanwhile.
        threading.Thread(target=import_module, args=["hpckit.transports.fabric_link"], daemon=False).start()
        jumps = route.jumps(self._ssh, hop)
        may_choose = self._ssh.transport == "auto" and os.name == "posix" and shutil.which("ssh")
        if may_choose and any(each.needs_openssh for each in (*jumps, hop)):
            return self._by_openssh(hop, None, None)
        used: list[str] = []
        for jump in jumps:
            used.append(f"{used[-1:]} {jump.address}")
            gateway = self._gateway(used[-1], jump, gateway)
        return self._by_fabric(hop, gateway, used)

    def _by_openssh(self, hop: Hop, gateway: Master | None, slot: Slot | None) -> Link:
        from hpckit.transports import openssh

        return openssh.start(self._ssh, hop, self._prompter, gateway=gateway, slot=slot)

    def _gateway(self, key: str, jump: Hop, before: Link | None) -> Link:
        """Login nodes share their jump hosts, so trying the next costs no second code or time-out."""
        if key not in self._gateways:
            try:
                self._gateways[key] = self.users_master(jump) or self._by_fabric(jump, before, [])
            except NoConnectionError as error:
                self._gateways[key] = error
        found = self._gateways[key]
        if isinstance(found, NoConnectionError):
            raise found
        return found

    def _by_fabric(self, hop: Hop, gateway: Link | None, used: list[str]) -> Link:
        stream = dialling.dial(hop, gateway, self._ssh.timeout_seconds)
        from hpckit.transports.fabric_link import FabricLink

        link = FabricLink(hop, stream, self._prompter, self._ssh.timeout_seconds)
        taken = [self._gateways.pop(key) for key in reversed(used)]
        link.gateways = [each for each in taken if not isinstance(each, NoConnectionError)]
        return link


def _time_out_mark(host: str) -> Path:
    return folders.cache() / "timed-out" / digest(host)


def _timed_out_lately(host: str) -> bool:
    """Such a host is tried last, so that only one command waits for it."""
    try:
        return time.time() - _time_out_mark(host).stat().st_mtime < _SHUN_SECONDS
    except OSError:
        return False


def _remember_time_outs(hosts: Sequence[str]) -> None:
    for mark in map(_time_out_mark, hosts):
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
