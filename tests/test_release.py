"""A stranger installs hpckit, outside the checkout and without root, and runs the main job."""

import json
import os
import re
import shutil
import subprocess

import pytest

from hpckit import shell
from tests import stacks
from tests.services import require

pytestmark = pytest.mark.cluster
CLAIMED = re.findall(r"Python :: (3\.\d+)", (stacks.ROOT / "pyproject.toml").read_text())


def wheel(folder):
    subprocess.run(
        ["uv", "build", "--quiet", "--wheel", "--out-dir", folder, stacks.ROOT], check=True, env=stacks.ENVIRONMENT
    )
    return str(next(folder.glob("*.whl")))


def git_url(folder):
    subprocess.run(
        ["git", "clone", "--quiet", "--bare", "--no-hardlinks", stacks.ROOT, folder / "hpckit.git"], check=True
    )
    return f"git+file://{folder}/hpckit.git"


@pytest.mark.parametrize(("version", "source"), [(CLAIMED[0], wheel), (CLAIMED[-1], git_url)])
def test_the_installed_package_runs_the_main_job(cluster, version, source):
    require(shutil.which("micromamba"), "micromamba, which fetches other Pythons, is not installed")
    laptop = cluster.dir / f"laptop-{version}"
    (laptop / ".ssh").mkdir(parents=True, mode=0o700)
    shutil.copy(cluster.key, laptop / ".ssh/id_ed25519")
    config = cluster.ssh_config.read_text().replace(str(cluster.key), f"{laptop}/.ssh/id_ed25519")
    (laptop / "ssh_config").write_text(config)
    (laptop / "test.yaml").write_text(cluster.profile.read_text().replace(str(cluster.ssh_config), "ssh_config"))
    requirement = source(laptop)
    cluster.account.own(laptop)
    index = [
        f"{name}={value}" for name, value in os.environ.items() if re.match("PIP_|SSL_CERT|(?i:https?_proxy)", name)
    ]
    done = cluster.run(
        f"""
        set -e; export HOME={laptop} {shell.join(index)}; cd
        [ "$UID" != 0 ]
        {stacks.interpreter(version)} -m venv venv
        venv/bin/pip install --quiet {requirement} >&2
        PATH=$HOME/venv/bin:$PATH
        mkdir digits unet
        (cd unet && hpckit init --example unet && hpckit render unet.yaml --cluster rwth) >&2
        cd digits && hpckit init --example digits >&2
        hpckit submit --cluster ../test.yaml train.yaml --follow >&2
        hpckit fetch --to out >&2
        hpckit why >&2
        hpckit run --cluster local --follow -- cat out/metrics.json
        """,
        check=True,
        timeout=550,
    )
    assert json.loads(done.stdout)["ranks"] == 4
