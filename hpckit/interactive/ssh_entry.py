"""hpckit's own ssh_config, where a stable name for each cluster leads to its `ide` run."""

import os
import re
import subprocess
import sys
from pathlib import Path

from hpckit import atomic, feedback, folders, shell
from hpckit.errors import HpckitError

_HEADER = "# Written by `hpckit ide`, which replaces these entries.\n"


def config_file() -> Path:
    return folders.config() / "ssh_config"


def name_of(cluster: str) -> str:
    return "hpckit-" + re.sub(r"[^a-z0-9._-]", "-", cluster.lower())


def public_key() -> str:
    """Of a key that opens only these jobs."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    path = _key_folder() / "id_ed25519"
    if not path.exists():
        form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        atomic.write(path, Ed25519PrivateKey.generate().private_bytes(*form))
    try:
        key = serialization.load_ssh_private_key(path.read_bytes(), None)
    except (ValueError, TypeError):
        raise HpckitError(f"{path} is damaged", "delete it, and hpckit makes a new one") from None
    return key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def write(cluster: str, run_id: str, user: str, host_key: str) -> str:
    name, known = name_of(cluster), _key_folder() / f"{name_of(cluster)}.known_hosts"
    if not re.fullmatch(r"\w[\w.@\\ $-]*", user) or not re.fullmatch(r"[\w-]+ [\w+/=]+", host_key):
        raise HpckitError(f"run {run_id} gave no usable user name and host key")
    atomic.write(known, f"{name} {host_key}\n".encode())
    options = {
        "User": _quoted(user),
        "ProxyCommand": _proxy_command(run_id),
        "IdentityFile": _quoted(_key_folder() / "id_ed25519").replace("%", "%%"),
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": _quoted(known).replace("%", "%%"),
        "HostKeyAlias": name,
        "StrictHostKeyChecking": "yes",
        "CheckHostIP": "no",
        "ControlPath": "none",  # A shared connection would still lead to the last job.
        "ServerAliveInterval": "30",
    }
    _put(name, f"\nHost {name}\n" + "".join(f"  {option} {value}\n" for option, value in options.items()))
    return name


def remove(cluster: str) -> None:
    if config_file().exists():
        _put(name_of(cluster), "")


def include_line() -> str:
    return f"Include {_quoted(config_file())}"


def ensure_included() -> bool:
    """Whether the user's ssh_config includes ours. If not, offer to add the line."""
    path = Path.home() / ".ssh" / "config"
    old = path.read_bytes() if path.exists() else b""
    lines = re.findall(r"(?mi)^[ \t]*include\b.*", old.decode(errors="replace"))
    if any(config_file().as_posix() in line.replace("~", Path.home().as_posix()) for line in lines):
        return True
    if not feedback.confirm(f"Add `{include_line()}` to {path}?"):
        return False
    # At the top: further down it would count only for the Host block above it.
    atomic.write(path.resolve(), f"{include_line()}\n\n".encode() + old)
    return True


def _put(name: str, entry: str) -> None:
    path = config_file()
    entries = re.findall(r"\nHost .*\n(?:  .*\n)*", path.read_text(encoding="utf-8")) if path.exists() else []
    others = [each for each in entries if not each.startswith(f"\nHost {name}\n")]
    atomic.write(path, "".join([_HEADER, *others, entry]).encode())


def _proxy_command(run_id: str) -> str:
    argv = [sys.executable, "-m", "hpckit", "ide", "--stdio", run_id]
    if os.name != "posix":
        return subprocess.list2cmdline(argv).replace("%", "%%")
    # An editor that was started from the desktop lacks the shell's variables.
    kept = [f"{name}={os.environ[name]}" for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME") if os.environ.get(name)]
    return shell.join(["env", *kept, *argv] if kept else argv).replace("%", "%%")


def _quoted(value: str | Path) -> str:
    text = value.as_posix() if isinstance(value, Path) else value
    return '"' + text.replace('"', '\\"') + '"' if re.search(r"""[\s#'"]""", text) else text


def _key_folder() -> Path:
    return folders.state() / "ide"
