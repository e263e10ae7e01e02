"""The folder that holds all of a cluster's state."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from testcluster.daemons import PID_FILE, supervisor_of
from testcluster.errors import ClusterError


def prepare_folder(wanted: Path | str | None) -> Path:
    """An empty folder. Only what a stopped cluster left there is ever deleted."""
    # Not $TMPDIR, which is often private to the caller.
    folder = Path(wanted or tempfile.mkdtemp(prefix="hpc-", dir="/tmp")).resolve()
    # The path goes unquoted into the daemons' settings, and sockets' paths are limited.
    if not re.fullmatch(r"[\w/.-]{1,70}", str(folder), re.ASCII):
        raise ClusterError(f"{folder}: the path must be at most 70 letters, digits and / . _ -")
    if folder.exists():
        if not folder.is_dir() or folder.stat().st_uid != os.geteuid():
            raise ClusterError(f"{folder} is not a folder of yours\n  choose another with --dir")
        if supervisor_of(folder):
            raise ClusterError(
                f"a cluster is running in {folder}\n  stop it: python3 -m testcluster stop --dir {folder}"
            )
        if (folder / PID_FILE).exists():
            shutil.rmtree(folder)
        elif any(folder.iterdir()):
            raise ClusterError(f"{folder} holds other files\n  choose a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    return folder
