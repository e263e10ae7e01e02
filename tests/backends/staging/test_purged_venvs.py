"""A purge of old files takes single files out of a venv, or out of the installer's cache."""

import os
import time
from pathlib import Path

import pytest

from tests.backends.staging.venvs import SETUPTOOLS, SHOW, output

pytestmark = pytest.mark.slow

INSTALL = {"install": "requirements.txt"}


def module(prefix):
    return next(Path(prefix).glob("lib/*/site-packages/tinydep.py"))


def built(user):
    user.write("requirements.txt", "--no-index\ntinydep\n")
    return output(user, SHOW, "requirements.txt")[0]


def test_a_venv_that_lacks_a_module_is_built_again_and_submit_says_why(someone):
    module(built(someone)).unlink()
    done = someone("submit", "job.yaml", "--follow")
    assert done.stdout.split()[1] == "2" and "had lost lib/" in done.stderr and "tinydep.py" in done.stderr


@pytest.mark.parametrize("command", ["resume", "rerun"])
def test_so_it_is_when_a_run_goes_again(uv_user, command):
    uv_user.write("requirements.txt", "--no-index\ntinydep\n")
    run = uv_user.submit(f"{SHOW}; false", environment=INSTALL)
    uv_user.wait(run)
    module(uv_user.log(run).split()[0]).unlink()
    assert uv_user(command, run, "--follow", status=1).stdout.split()[-1] == "2"


def test_a_job_that_runs_in_the_damaged_venv_keeps_it(uv_user):
    prefix, go = built(uv_user), uv_user.project.parent / "go"
    run = uv_user.submit(f"echo started; until [ -e {go} ]; do sleep 0.1; done; {SHOW}", environment=INSTALL)
    uv_user.await_log(run, "started")
    next(Path(prefix).glob("lib/*/site-packages/tinydep-*/INSTALLER")).unlink()
    assert output(uv_user, SHOW, "requirements.txt")[0] != prefix
    go.touch()
    assert uv_user.wait(run)["state"] == "completed" and uv_user.log(run).split()[1:] == [prefix, "2"]


def test_a_job_finds_what_was_lost_while_it_waited(uv_user):
    prefix = built(uv_user)
    steps = {"purge": {"command": f"rm {module(prefix)}"}, "train": {"command": SHOW, "needs": ["purge"]}}
    run = uv_user.submit(steps=steps, environment=INSTALL)
    assert uv_user.wait(run)["state"] == "completed" and uv_user.log(f"{run}/train").split()[-1] == "2"


def test_files_from_an_old_cache_are_as_new_as_the_venv(uv_user):
    old = module(built(uv_user))
    assert old.stat().st_nlink > 1
    os.utime(old, (0, 0))
    uv_user.write("requirements.txt", "--no-index\ntinydep # Another venv.\n")
    assert module(output(uv_user, SHOW, "requirements.txt")[0]).stat().st_mtime > time.time() - 3600


@pytest.mark.parametrize("lost", ["tinydep.py", "RECORD", "WHEEL"])
def test_a_purged_cache_gives_no_venv_with_the_same_hole(uv_user, lost):
    module(built(uv_user)).unlink()
    (cached,) = Path.home().glob(f".cache/uv/archive-*/**/{lost}")
    cached.unlink()
    assert output(uv_user, SHOW, "requirements.txt")[1] == "2"


@pytest.mark.parametrize("layout", [".", "-e ."])
def test_a_venv_without_a_list_of_its_files_is_judged_by_the_installers_records(someone, layout):
    """Earlier releases built it so. The project's own modules are missing from it on purpose."""
    someone.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"\n' + SETUPTOOLS)
    someone.write("src/mine/__init__.py", "")
    someone.write("requirements.txt", f"{layout}\ntinydep\n")
    prefix = output(someone, SHOW, "requirements.txt")[0]
    Path(prefix, "hpckit-files.json").unlink()
    assert output(someone, SHOW, "requirements.txt")[0] == prefix

    module(prefix).unlink()
    assert output(someone, SHOW, "requirements.txt")[1] == "2"
