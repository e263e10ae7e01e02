"""The cluster as tests and benchmarks use it."""

import dataclasses
import itertools
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from testcluster import unpacked
from testcluster.account import Account
from testcluster.client import Client
from testcluster.daemons import Daemons, listening
from testcluster.errors import ClusterError
from testcluster.folder import prepare_folder
from testcluster.link import Link
from testcluster.lsf.site import Settings
from testcluster.lsf_site import LsfSite
from testcluster.modules import PORTABLE_NAMES, write_modules, write_tcl_modules
from testcluster.packages import program
from testcluster.processes import MEMBER
from testcluster.slurm import CURRENT, PARTITIONS, Slurm
from testcluster.sshd import Auth, Host, make_key, start_sshd


class TestCluster:
    __test__ = False  # Despite its name, pytest has nothing to collect here.

    def __init__(self, folder: Path, account: Account, daemons: Daemons, release: str) -> None:
        self.dir = folder
        self.account = account
        self.daemons = daemons
        self.user = account.name
        self.home = folder / "home"
        self.key = folder / "id_ed25519"
        self.hosts: dict[str, Host] = {}
        self.slurm = Slurm(folder / "slurm", daemons, release)
        self._client = Client(folder, self.key)
        self._profiles: dict[str, Mapping[str, object]] = {}
        self._links: list[Link] = []
        self._numbers = itertools.count(1)
        self._shared = False
        self.ssh_config = self._client.ssh_config
        self.known_hosts = self._client.known_hosts
        self.profile = self._client.profile("test")

    @classmethod
    def start(
        cls, dir: Path | str | None = None, *, slurm: bool | Mapping[str, str] = True, release: str = CURRENT
    ) -> "TestCluster":
        """Start the hosts `jump` and `login`, and Slurm unless `slurm` is False.

        A mapping for `slurm` overrides keys of slurm.conf, and `release` is Slurm's. Without `dir`, the folder is
        a temporary one.
        """
        folder = prepare_folder(dir)
        daemons = Daemons(folder)
        try:
            if dir is None:
                daemons.remove_at_end(folder)
            cluster = cls(folder, Account.find(), daemons, release)
            cluster._start_site()
            if slurm is not False:
                cluster.start_slurm({} if slurm is True else slurm)
        except BaseException:
            daemons.close()
            raise
        return cluster

    def _start_site(self) -> None:
        self.account.check_access(self.dir)
        write_modules(self.dir / "modules")
        write_tcl_modules(self.dir / "tcl-modules")
        make_key(self.key)
        self.add_host("jump", jump=None)
        self.add_host("login")
        self.add_profile("test", scheduler="slurm", partitions=PARTITIONS)

    def start_slurm(self, settings: Mapping[str, str] | None = None) -> None:
        """Start Slurm, unless it is running."""
        if not self.slurm.started:
            self.slurm.start(settings or {})

    def share(self) -> None:
        """From here on, refuse a chosen alias: two tests with the same one would fail only when they run together."""
        self._shared = True

    def stop(self) -> None:
        """End every process of the cluster, jobs included."""
        for link in self._links:
            link.close()
        self.daemons.close()

    def __enter__(self) -> "TestCluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def run(
        self, script: str, *, host: str = "login", input: str = "", check: bool = False, timeout: float = 300
    ) -> "subprocess.CompletedProcess[str]":
        """Run `script` in a bash login shell on `host`, as the cluster's user, with no ssh or greeting."""
        done = subprocess.run(
            self.account.command(program("bash"), "-lc", script),
            env={**self.hosts[host].env, "TESTCLUSTER_QUIET": "1"},
            cwd=self.hosts[host].home,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and done.returncode:
            raise ClusterError(f"exit status {done.returncode} from: {script}\n{done.stdout}{done.stderr}")
        return done

    def scontrol(self, *args: str) -> None:
        """Run scontrol as the administrator."""
        self.slurm.control(*args)

    @contextmanager
    def pause(self, daemon: str) -> Iterator[None]:
        """Stop slurmctld, slurmdbd, node1, node2 or a host's sshd for the length of the block."""
        self.daemons.stop(daemon)
        try:
            yield
        finally:
            self.daemons.restart(daemon)
            if daemon in self.hosts:
                self.daemons.wait(daemon, lambda: listening(self.hosts[daemon].port))
            else:
                self.slurm.wait(daemon)

    def add_host(
        self,
        alias: str | None = None,
        *,
        jump: str | None = "jump",
        auth: Auth = "key",
        shell: str = "bash",
        noisy: bool = False,
        max_sessions: int = 10,
        own_home: bool = False,
        lmod: bool = True,
        path: Sequence[Path | str] = (),
        env: Mapping[str, str] | None = None,
        sshd_config: Sequence[str] = (),
    ) -> Host:
        """Start one more sshd, and name it in every ssh_config.

        `noisy` makes its shell print before each command. `path` goes in front of its PATH. Without `lmod`,
        it has Environment Modules.
        """
        if alias and self._shared:
            raise ClusterError(
                f"other tests share this cluster\n  leave out {alias!r}, or use `with cluster.alias(...)`"
            )
        alias = alias or f"host{next(self._numbers)}"
        self._check_unused(alias)
        if not lmod:
            unpacked.require()
        home = self.dir / f"home-{alias}" if own_home else self.home
        if not home.exists():
            self.account.make_home(home)
        front = ":".join(map(str, [*path, self.slurm.bin]))
        variables = {
            "HOME": str(home),
            "USER": self.user,
            "LOGNAME": self.user,
            "SHELL": program(shell),
            "LANG": "C.UTF-8",
            "PATH": f"{front}:/usr/local/bin:/usr/bin:/bin",
            "TESTCLUSTER_PATH": front,  # /etc/profile sets PATH anew.
            "SLURM_CONF": str(self.slurm.conf),
            "HWLOC_COMPONENTS": "-gl",  # Or MPI looks for X servers on ports that are not ours.
            "MODULEPATH_ROOT": "/usr/share/modulefiles",  # Or each login runs Lua three times. See home/profile.sh.
            MEMBER: str(self.dir),
            **({} if lmod else {"TESTCLUSTER_MODULES": str(unpacked.ENVIRONMENT_MODULES)}),
            **({"TESTCLUSTER_NOISY": "1"} if noisy else {}),
            **(env or {}),
        }
        folder, log = self.dir / "hosts" / alias, self.daemons.log(alias)
        host = Host(alias, self.daemons.port(), self.user, home, variables, jump, auth, folder, log)
        start_sshd(host, self.key.with_suffix(".pub"), [*sshd_config, f"MaxSessions {max_sessions}"], self.daemons)
        self.daemons.wait(alias, lambda: listening(host.port))
        self.hosts[alias] = host
        self._write_clients()
        return host

    @contextmanager
    def alias(self, alias: str, host: Host) -> Iterator[None]:
        """Give a host a second name for the length of the block, such as that of a node."""
        self._check_unused(alias)
        self.hosts[alias] = dataclasses.replace(host, alias=alias)
        self._write_clients()
        try:
            yield
        finally:
            del self.hosts[alias]
            self._write_clients()

    def add_folder(self) -> Path:
        """A new folder that the cluster's user can read."""
        folder = self.dir / f"folder{next(self._numbers)}"
        folder.mkdir()
        return folder

    def add_profile(self, name: str, host: str = "login", **keys: object) -> Path:
        """Write an hpckit profile for one of the hosts. `keys` add to it; those under `ssh` are merged."""
        jumps: list[str] = []
        hop = self.hosts[host].jump
        while hop:
            jumps.insert(0, hop)
            hop = self.hosts[hop].jump
        ssh = keys.pop("ssh", {})
        assert isinstance(ssh, Mapping)
        self._profiles[name] = {
            "scheduler": "slurm",
            "ssh": {"host": host, **({"jump": jumps} if jumps else {}), **ssh},
            "workdir": "$HPCWORK/hpckit",
            "modules": PORTABLE_NAMES,
            **keys,
        }
        self._write_clients()
        return self._client.profile(name)

    def add_lsf(self, **settings: Any) -> LsfSite:
        """Start the LSF stand-in, with a login host and a profile. See `lsf.site.Settings`."""
        return LsfSite(self, Settings(**settings))

    def link(self, rtt_ms: float = 0, *, to: str = "jump") -> Link:
        """A proxy in front of a host, with an ssh_config and profiles that lead through it."""
        port = self.daemons.port()
        client = Client(self.dir / "links" / str(port), self.key, {to: port})
        link = Link(client, port, self.hosts[to].port, rtt_ms)
        self._links.append(link)
        client.write(self.hosts.values(), self._profiles)
        return link

    def _check_unused(self, alias: str) -> None:
        if alias in self.hosts:
            raise ClusterError(f"the cluster already has a host called {alias}")

    def _write_clients(self) -> None:
        for client in (self._client, *(link.client for link in self._links if not link.closed)):
            client.write(self.hosts.values(), self._profiles)
