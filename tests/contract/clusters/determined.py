import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from testcluster.determined import StandIn
from tests import offline
from tests.contract.clusters import Kind, Site
from tests.services import require

USER = "alice"
MARKS = (pytest.mark.offline, pytest.mark.cluster)


@contextmanager
def stand_in(folder, tls=None):
    """A master, and in `folder` a profile for it."""
    offline.require_loopback()
    require(os.geteuid() == 0 and shutil.which("/usr/sbin/sshd"), "Determined's stand-in needs root and sshd")
    with StandIn(folder, tls) as master:
        master.home = master.storage / "home" / USER
        master.home.mkdir(parents=True)
        master.profile = folder / "det.yaml"
        options = {"master": master.url, "home": f"{master.storage}/home/$USER"}
        master.profile.write_text(f"extends: determined\ndetermined: {json.dumps(options)}\n")
        yield master


def start(request):
    with stand_in(request.getfixturevalue("tmp_path_factory").mktemp("determined")) as master:

        def shell(script):
            env = os.environ | {"HOME": str(master.home)}
            return subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=env)

        yield Site(master.profile, shell, {"DET_USER": USER, "DET_USER_TOKEN": master.api.issue_token(USER)})


SITES = [Kind("determined", start, {"short-limits", "services", "mpi"}, marks=MARKS)]
