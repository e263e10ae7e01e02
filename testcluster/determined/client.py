"""The real Determined client, in a venv of its own: its pins would hold back the project's other dependencies."""

import fcntl
import os
import subprocess
from pathlib import Path

VERSION = "0.38.1"


def folder() -> Path:
    return Path(os.environ.get("HPCKIT_TEST_CACHE") or "/var/tmp/hpckit-test-cache") / f"determined-{VERSION}"


def is_built() -> bool:
    return (folder() / "built").exists()


def venv() -> Path:
    """Build it if need be. That takes the network, so it has to come before the offline tests."""
    folder().parent.mkdir(parents=True, exist_ok=True)
    with (folder().parent / "determined.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_built():
            subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python=/usr/bin/python3", folder()], check=True)
            packages = [f"determined=={VERSION}", "setuptools<80"]
            install = ["uv", "pip", "install", "-q", "--compile-bytecode", f"--python={folder()}", *packages]
            subprocess.run(install, check=True, cwd=folder())
            (folder() / "built").touch()
    return folder()
