"""From a profile's host names to the hops that OpenSSH would dial."""

from __future__ import annotations

import getpass
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from hpckit import feedback
from hpckit.errors import InputError
from hpckit.transports.ssh.settings import Ssh

# Neither may start with a dash or hold shell syntax: ssh pastes both into its proxy commands.
_USER = r"\w[\w.@+\\-]*"
_ADDRESS = re.compile(
    rf"(?:ssh://)?(?:(?P<user>{_USER})@)?"
    r"(?:(?:(?P<name>\w[\w.+-]*)|\[(?P<bracketed>[\w:][\w:.-]*)\])(?::(?P<port>\d{1,5}))?"
    r"|(?P<ipv6>[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*))",
    re.ASCII,
)
_MOST_HOPS = 12
Options = dict[str, list[str]]


@dataclass(frozen=True)
class Address:
    name: str
    user: str | None = None
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Address:
        match = _ADDRESS.fullmatch(text)
        if not match or not 0 < int(match["port"] or 22) < 65536:
            raise InputError(
                f"{text!r} is not an ssh host", "write a name, user@name:port or an alias from your ssh_config"
            )
        port = int(match["port"]) if match["port"] else None
        return cls(match["name"] or match["bracketed"] or match["ipv6"], match["user"], port)

    def or_user(self, user: str | None) -> Address:
        if user and not re.fullmatch(_USER, user, re.ASCII):
            raise InputError(f"{user!r} is not a user name", "correct ssh.user in the cluster's profile")
        return Address(self.name, self.user or user, self.port)

    def arguments(self) -> list[str]:
        """The last arguments of an ssh command."""
        user = ["-l", self.user] if self.user else []
        return [*user, *(["-p", str(self.port)] if self.port else []), "--", self.name]

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return (f"{self.user}@" if self.user else "") + name + (f":{self.port}" if self.port else "")


@dataclass(frozen=True, eq=False)
class Hop:
    """One host, with all that ssh_config says of it."""

    address: Address
    options: Options

    def get(self, option: str, default: str = "") -> str:
        value = self.options.get(option, [default])[0]
        return "" if value == "none" else value

    def allows(self, option: str, default: bool = True) -> bool:
        return self.get(option, str(default)).lower() not in ("no", "false")

    @property
    def host(self) -> str:
        return self.get("hostname", self.address.name)

    @property
    def port(self) -> int:
        return self.address.port or int(self.get("port", "22"))

    @property
    def user(self) -> str:
        return self.address.user or self.get("user") or getpass.getuser()

    @property
    def needs_openssh(self) -> bool:
        """Whether ssh_config asks for something that Paramiko lacks."""
        switches = ("hostbasedauthentication", "gssapidelegatecredentials", "proxyusefdpass")
        tokens = [name for name in self.options.get("identityfile", []) if name.endswith("_sk")]
        return (
            any(self.allows(switch, False) for switch in switches)
            or any(map(self.get, ("pkcs11provider", "knownhostscommand", "revokedhostkeys")))
            or any(self.path(name).exists() for name in tokens)
            # Debian and Red Hat turn this on for everyone, so it says little without a ticket.
            or (self.allows("gssapiauthentication", False) and _has_kerberos_ticket())
        )

    def expand(self, text: str) -> str:
        tokens = {"%": "%", "d": Path.home(), "h": self.host, "n": self.address.name, "p": self.port}
        tokens |= {"r": self.user, "u": getpass.getuser(), "k": self.get("hostkeyalias", self.address.name)}
        return re.sub("%(.)", lambda match: str(tokens.get(match[1], match[0])), text)

    def path(self, text: str) -> Path:
        text = text.replace("__PROGRAMDATA__", "${PROGRAMDATA}")  # As ssh on Windows prints it.
        return Path(os.path.expanduser(os.path.expandvars(self.expand(text))))  # noqa: PTH111


def _has_kerberos_ticket() -> bool:
    klist = shutil.which("klist")
    return klist is not None and subprocess.run([klist, "-s"], capture_output=True).returncode == 0


def config_arguments(ssh: Ssh) -> list[str]:
    return ["-F", str(_config_file(ssh))] if ssh.config_file else []


def target(ssh: Ssh, host: str) -> Hop:
    return _look_up(ssh, Address.parse(host).or_user(ssh.user))


def node(ssh: Ssh, host: str, login: Hop) -> Hop:
    """A machine behind a login. ssh_config seldom names it, so the login's keys serve for it too."""
    hop = _look_up(ssh, Address.parse(host).or_user(login.user))
    for option in ("identityfile", "certificatefile"):
        inherited = [str(login.path(text)) for text in login.options.get(option, []) if text != "none"]
        hop.options[option] = inherited + hop.options.get(option, [])
    return hop


def jumps(ssh: Ssh, hop: Hop) -> list[Hop]:
    """The hosts on the way to `hop`, in the order of dialling."""
    found = [_jump(ssh, text, ssh.user) for text in ssh.jump]
    # As with ssh, only the first host's own ProxyJump counts.
    while before := (found or [hop])[0].get("proxyjump"):
        found[:0] = [_jump(ssh, text, None) for text in before.split(",")]
        if len(found) > _MOST_HOPS:
            raise InputError(f"the jump hosts of {hop.address.name} form a loop", "check your ssh_config")
    return found


def _jump(ssh: Ssh, text: str, cluster_user: str | None) -> Hop:
    hop = _look_up(ssh, Address.parse(text))
    # `ssh -G` gives the laptop's user name where ssh_config names none.
    if cluster_user and not hop.address.user and hop.user == getpass.getuser():
        return _look_up(ssh, hop.address.or_user(cluster_user))
    return hop


def _look_up(ssh: Ssh, address: Address) -> Hop:
    command = ["ssh", "-G", "-T", *config_arguments(ssh), *address.arguments()]
    try:
        reply = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="surrogateescape"
        )
    except FileNotFoundError:
        return Hop(address, _options_without_ssh(ssh, address))
    if reply.returncode:
        raise InputError(f"ssh can't read its settings for {address.name}: {reply.stderr.strip()}")
    options: Options = {}
    for line in reply.stdout.splitlines():
        option, _, value = line.partition(" ")
        options.setdefault(option.lower(), []).append(value)
    return Hop(address, options)


def _options_without_ssh(ssh: Ssh, address: Address) -> Options:
    import paramiko

    file = _config_file(ssh)
    text = file.read_text(errors="replace") if file.is_file() else ""
    if re.search(r"(?im)^\s*include\b", text):
        feedback.warn(f"{file}: Include is ignored, because this machine has no ssh to read it with")
    try:
        found = paramiko.SSHConfig.from_text(text).lookup(address.name)
    except paramiko.SSHException as error:
        raise InputError(f"{file}: {error}", "install OpenSSH, which reads all of ssh_config") from None
    options: Options = {"identityfile": [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")]}
    return options | {key: value if isinstance(value, list) else [value] for key, value in found.items() if value}


def _config_file(ssh: Ssh) -> Path:
    file = Path(ssh.config_file or "~/.ssh/config").expanduser().absolute()
    if ssh.config_file and not file.exists():
        raise InputError(f"{file} doesn't exist", "correct ssh.config_file in the cluster's profile")
    return file
