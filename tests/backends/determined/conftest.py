import os
import subprocess

import pytest

from tests import stacks
from tests.contract.clusters.determined import USER, stand_in
from tests.services import require


@pytest.fixture
def master(tmp_path):
    with stand_in(tmp_path / "master") as started:
        yield started


@pytest.fixture
def alice(master, user):
    """A user who is logged in to the stand-in."""
    token = master.api.issue_token(USER)
    user.env |= {"HPCKIT_CLUSTER": str(master.profile), "DET_USER": USER, "DET_USER_TOKEN": token}
    return user


@pytest.fixture
def det(master, alice):
    """Runs a program of the real client's venv, which is also put on the user's PATH."""
    require(stacks.is_built("det"), "the Determined client is not installed: run `python -m tests.stacks`")
    alice.env |= {"PATH": f"{stacks.det() / 'bin'}:{os.environ['PATH']}", "DET_MASTER": master.url}

    def run(*words, program="det", input=""):
        argv, env = [stacks.det() / "bin" / program, *words], os.environ | alice.env
        done = subprocess.run(argv, cwd=alice.project, env=env, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
