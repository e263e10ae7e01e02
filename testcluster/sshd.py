"""One OpenSSH server, with its own host key and way of logging in."""

import base64
import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from testcluster.daemons import Daemons
from testcluster.errors import ClusterError
from testcluster.packages import program

Auth = Literal["key", "password", "totp"]
SESSION = Path(__file__).parent / "files" / "session.sh"
METHODS = {"key": "publickey", "password": "password", "totp": "publickey,keyboard-interactive"}


@dataclass(frozen=True)
class Host:
    alias: str  # Its name in the cluster's ssh_config.
    port: int
    user: str
    home: Path
    env: Mapping[str, str]  # What its sessions start with.
    jump: str | None
    auth: Auth
    folder: Path
    log: Path
    password: str = field(default_factory=lambda: secrets.token_hex(8))
    totp_secret: str = field(default_factory=lambda: base64.b32encode(secrets.token_bytes(20)).decode())

    @property
    def public_key(self) -> str:
        return " ".join((self.folder / "host_key.pub").read_text().split()[:2])

    def code(self) -> str:
        """The one-time code of the moment."""
        argv = [program("oathtool"), "--totp", "--base32", self.totp_secret]
        return subprocess.check_output(argv, text=True).strip()

    def logins(self) -> int:
        """How many connections have logged in so far."""
        lines = self.log.read_text(errors="replace").splitlines()
        return sum(line.startswith("Accepted ") and f" for {self.user} from " in line for line in lines)


def make_key(path: Path) -> None:
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)


def start_sshd(host: Host, authorized_keys: Path, settings: Sequence[str], daemons: Daemons) -> None:
    if host.auth != "key" and os.geteuid() != 0:
        raise ClusterError(f"a host with {host.auth} login needs root, to add a PAM service")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    host.folder.mkdir(parents=True)
    make_key(host.folder / "host_key")
    shutil.copyfile(SESSION, host.folder / "session.sh")
    variables = (f"{name}={value}".replace("\\", "\\\\").replace('"', '\\"') for name, value in host.env.items())
    lines = [
        *settings,  # sshd keeps the first value that it reads.
        f"ListenAddress 127.0.0.1:{host.port}",
        f"HostKey {host.folder}/host_key",
        "PidFile none",
        f"AllowUsers {host.user}",
        f"AuthorizedKeysFile {authorized_keys}",
        f"AuthenticationMethods {METHODS[host.auth]}",
        f"UsePAM {'no' if host.auth == 'key' else 'yes'}",
        "KexAlgorithms -sntrup*",  # It would take most of a login's CPU time.
        "StrictModes no",
        "MaxStartups 200",
        "PrintMotd no",
        "PrintLastLog no",
        "PermitUserRC no",
        "Subsystem sftp /usr/lib/openssh/sftp-server",
        f"ForceCommand exec /bin/sh {host.folder}/session.sh",
        "SetEnv " + " ".join(f'"{variable}"' for variable in variables),
    ]
    (host.folder / "sshd_config").write_text("\n".join([*lines, ""]))
    sshd = program("sshd") if host.auth == "key" else _with_pam_service(host, daemons)
    daemons.start(host.alias, [sshd, "-D", "-e", "-f", host.folder / "sshd_config"])


def _with_pam_service(host: Host, daemons: Daemons) -> Path:
    """A link to sshd, which takes its PAM service from its own name, so the system's rules stay."""
    secret = host.folder / "secret"
    secret.touch(0o400)
    if host.auth == "totp":
        secret.write_text(f'{host.totp_secret}\n" TOTP_AUTH\n')
        check = f"pam_google_authenticator.so secret={secret} user=root"
    else:
        secret.write_text(host.password)
        check = f"pam_exec.so quiet expose_authtok {program('grep')} -qzxFf {secret}"
    service = Path(f"/etc/pam.d/hpckit-testcluster-{host.port}")
    daemons.remove_at_end(service)
    # pam_exec has no answer when sshd sets credentials, so pam_permit gives one.
    permits = [f"{stage} required pam_permit.so" for stage in ("auth", "account", "session")]
    service.write_text("\n".join([f"auth requisite {check}", *permits, ""]))
    link = host.folder / service.name
    link.symlink_to(program("sshd"))
    return link
