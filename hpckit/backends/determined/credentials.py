"""Who the user is to a master, and how to trust it. This is read from where `det` keeps it, and never written."""

import getpass
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from hpckit import atomic, folders
from hpckit.errors import HpckitError


def user(master: str, named: str | None) -> str:
    """`named` is the profile's choice."""
    return chosen_user(named) or str(_entry(master).get("active_user") or getpass.getuser())


def chosen_user(named: str | None) -> str | None:
    return named or os.environ.get("DET_USER")


def tokens(master: str, name: str) -> list[str]:
    """In the order in which `det` tries them."""
    stored = _entry(master).get("tokens")
    found = [stored.get(name) if isinstance(stored, dict) else None]
    found += [os.environ.get("DET_USER_TOKEN")] if os.environ.get("DET_USER") == name else []
    return [token.strip() for token in found if isinstance(token, str) and token.strip()]


def password(name: str) -> str | None:
    return os.environ.get("DET_PASS") if os.environ.get("DET_USER") == name else None


def trust(master: str) -> str | bool:
    """A file with the master's certificate; or whether to check it against the usual authorities."""
    if named := os.environ.get("DET_MASTER_CERT_FILE"):
        if named.lower() == "noverify":
            return False
        if not Path(named).is_file():
            raise HpckitError(f"DET_MASTER_CERT_FILE names {named}, which is not a file", "correct or unset it")
        return named
    if not isinstance(accepted := _read("certs.json").get(master), str):
        return True
    import hashlib

    path = folders.cache() / "determined" / f"{hashlib.sha256(accepted.encode()).hexdigest()[:16]}.pem"
    if not path.exists():
        atomic.write(path, accepted.encode())
    return str(path)


def certificate_name() -> str | None:
    return os.environ.get("DET_MASTER_CERT_NAME") or None


def run_det(master: str, *arguments: str) -> None:
    """Run the user's own `det` on their terminal."""
    import subprocess

    if not (det := shutil.which("det")):
        raise HpckitError(
            "Determined's `det` command, which keeps the login, is not on the PATH",
            "install it apart from hpckit, such as with: pipx install determined",
        )
    if status := subprocess.run([det, "--master", master, *arguments], check=False).returncode:
        raise HpckitError(f"`det {' '.join(arguments)}` ended with status {status}")


def _entry(master: str) -> dict[str, Any]:
    masters = _read("auth.json").get("masters")
    entry = masters.get(master) if isinstance(masters, dict) else None
    return entry if isinstance(entry, dict) else {}


def _read(name: str) -> dict[str, Any]:
    """A damaged file counts as empty. `det` replaces it at the next login."""
    variable = {"linux": "XDG_CONFIG_HOME", "win32": "LOCALAPPDATA"}.get(sys.platform, "")
    usual = Path.home() / ("Library/Application Support" if sys.platform == "darwin" else ".config")
    try:
        found = json.loads((Path(os.environ.get(variable) or usual) / "determined" / name).read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
