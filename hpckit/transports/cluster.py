"""The way into a cluster: a held connection where there is one, else a new login."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import TYPE_CHECKING

from hpckit import feedback
from hpckit.errors import InputError, NoConnectionError
from hpckit.transports.held import Slot
from hpckit.transports.link import NOT_ON_WINDOWS, Link
from hpckit.transports.mux import Master
from hpckit.transports.remote import Remote
from hpckit.transports.settings import Ssh

if TYPE_CHECKING:
    from hpckit.transports.fresh import Dialler
    from hpckit.transports.route import Hop


class Cluster(Remote):
    """A cluster's login node, or its copy host."""

    def __init__(self, ssh: Ssh, *, bulk: bool = False, hold: bool = False, realm: Hashable = None) -> None:
        super().__init__(ssh, realm or ssh)
        self._copy_host = ssh.copy_host if bulk else None
        self._hosts = (self._copy_host, *ssh.hosts) if self._copy_host else ssh.hosts
        self._hold = hold
        self._logged_in = False

    def log_in(self) -> bool:
        if os.name != "posix":
            raise InputError(*NOT_ON_WINDOWS)
        if self._ssh.transport == "fabric":
            raise InputError(
                "this profile says `transport: fabric`, and Fabric can't use a held connection",
                "remove that line, or write `transport: auto`",
            )
        # A session proves that a connection found here still works.
        self.run(":")
        return self._logged_in

    def _connect(self, *, spare: bool = False) -> Link:
        if spare or self._ssh.transport == "fabric":
            return self._dialler(silent=spare).first_of(self._hosts)
        slot = Slot(self._ssh)
        if link := self._held(slot):
            return link
        dialler = self._dialler()
        for host in self._hosts:
            if link := dialler.users_master(dialler.target(host)):
                return link
        # Windows can't hold a connection, but a site's profile should still work there.
        if not (self._hold or (self._ssh.login and os.name == "posix") or slot.wanted()):
            return dialler.first_of(self._hosts)
        with slot.locked():
            return self._held(slot) or self._hold_new(dialler, slot)

    def _held(self, slot: Slot) -> Master | None:
        copy = Slot(self._ssh, self._copy_host).attach() if self._copy_host else None
        return copy or slot.attach()

    def _hold_new(self, dialler: Dialler, slot: Slot) -> Link:
        link = dialler.first_of(self._ssh.hosts, slot)
        self._logged_in = True
        if not (host := self._ssh.copy_host):
            return link
        try:
            beside = Slot(self._ssh, host)
            copy = beside.attach() or self._dialler(silent=True).first_of([host], beside)
        except NoConnectionError:
            feedback.note(f"{host} needs a login of its own or is down, so files will go through {link.name}")
            return link
        (link if self._copy_host else copy).close()
        return copy if self._copy_host else link

    def _settings(self, link: Link) -> Hop:
        from hpckit.transports import route

        host = next((it for it in self._hosts if route.Address.parse(it).name == link.name), self._hosts[0])
        return route.target(self._ssh, host)
