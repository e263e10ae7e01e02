import subprocess
from pathlib import Path

import pytest


@pytest.fixture(params=["kept", "lost"])
def unpack_home(request, own_settings):
    """Makes a sample the user's home folder, with its index or without."""

    def unpack(name):
        sample = Path(__file__).with_name(name)
        subprocess.run(["tar", "-xpzf", sample, "--no-same-owner", "-C", own_settings], check=True)
        if request.param == "lost":
            (own_settings / ".local/state/hpckit/runs.sqlite").unlink()

    return unpack
