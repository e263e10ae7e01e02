"""Getting a link when hpckit holds none: the user's own master, or a new login by Fabric or OpenSSH."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from importlib import import_module

from hpckit import feedback
from hpckit.errors import UnreachableError
from hpckit.transports import dialling, route
from hpckit.transports.held import Slot
from hpckit.transports.link import Link, RefusedError
from hpckit.transports.mux import Master
from hpckit.transports.prompts import Prompter
from hpckit.transports.route import Hop
from hpckit.transports.settings import Ssh


class Dialler:
    """One attempt to reach a cluster. `dead` names the user's masters that have stopped answering."""

    def __init__(self, ssh: Ssh, prompter: Prompter, dead: set[str]) -> None:
        self._ssh, self._prompter, self._dead = ssh, prompter, dead
        self._gateways: dict[str, Link | UnreachableError] = {}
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
        failures: list[UnreachableError] = []
        try:
            for host in hosts:
                try:
                    link = self.log_in(self.target(host), None, slot)
                except RefusedError:
                    if host != self._ssh.copy_host or host == hosts[-1]:
                        raise
                    failures.append(UnreachableError(f"the copy host {host} refused the login"))
                except UnreachableError as error:
                    failures.append(error)
                else:
                    for failure in failures:
                        feedback.warn(f"{failure.problem}; using {host}")
                    return link
        finally:
            for gateway in self._gateways.values():
                if not isinstance(gateway, UnreachableError):
                    gateway.close()
        problems = dict.fromkeys(failure.problem for failure in failures)
        raise UnreachableError("\n  ".join(problems), failures[0].fix)

    def log_in(self, hop: Hop, gateway: Link | None, slot: Slot | None) -> Link:
        if isinstance(gateway, Master) or (not gateway and (slot or self._ssh.transport == "openssh")):
            from hpckit.transports import openssh

            master = gateway if isinstance(gateway, Master) else None
            return openssh.start(self._ssh, hop, self._prompter, gateway=master, slot=slot)
        # Importing takes as long as several round trips, so dial meanwhile.
        threading.Thread(target=import_module, args=["hpckit.transports.fabric_link"], daemon=True).start()
        used: list[str] = []
        for jump in [] if gateway else route.jumps(self._ssh, hop):
            used.append(f"{used[-1:]} {jump.address}")
            gateway = self._gateway(used[-1], jump, gateway)
        return self._by_fabric(hop, gateway, used)

    def _gateway(self, key: str, jump: Hop, before: Link | None) -> Link:
        """Login nodes share their jump hosts, so trying the next costs no second code or time-out."""
        if key not in self._gateways:
            try:
                self._gateways[key] = self.users_master(jump) or self._by_fabric(jump, before, [])
            except UnreachableError as error:
                self._gateways[key] = error
        found = self._gateways[key]
        if isinstance(found, UnreachableError):
            raise found
        return found

    def _by_fabric(self, hop: Hop, gateway: Link | None, used: list[str]) -> Link:
        stream = dialling.dial(hop, gateway, self._ssh.timeout_seconds)
        from hpckit.transports.fabric_link import FabricLink

        link = FabricLink(hop, stream, self._prompter, self._ssh.timeout_seconds)
        taken = [self._gateways.pop(key) for key in reversed(used)]
        link.gateways = [each for each in taken if not isinstance(each, UnreachableError)]
        return link
