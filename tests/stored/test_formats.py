"""What a release stored must open in every later one. Add a sample for each new format, and never edit one.

format-1.tar.gz is a home folder: a profile, a project with its job file, the index, and the folder of a
pipeline that failed in one point of its sweep, was resumed, and failed there again.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from hpckit.transfer import listing

pytestmark = pytest.mark.slow


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.tar.gz")), ids=lambda path: path.name)
def home(request, own_settings):
    subprocess.run(["tar", "-xzf", request.param, "--no-same-owner", "-C", own_settings], check=True)
    return own_settings


@pytest.mark.parametrize("index", ["kept", "lost"])
def test_a_stored_run_opens_whole_and_can_be_resumed(home, user, index):
    if index == "lost":
        (home / ".local/state/hpckit/runs.sqlite").unlink()
    (run,) = json.loads(user("status", "--cluster", "desk", "--json").stdout)
    assert [(job["step"], job["params"], job["state"], job["attempt"]) for job in run["jobs"]] == [
        ("fit", {"n": "1"}, "completed", 1),
        ("fit", {"n": "2"}, "failed", 2),
        ("report", {}, "cancelled", 0),
    ]
    assert user.log("sample/fit/0") == "point 1\n"
    user("resume", "sample", "--set", "params.broken=0", "--follow")
    assert [row["metrics"] for row in json.loads(user("results", "--json").stdout)][:2] == [{"n": 1}, {"n": 2}]
    user("fetch", "--to", "out")
    assert (user.project / "out/report.txt").read_text() == "frozen 2\n"


def test_a_stored_run_is_resumed_after_a_clean_of_its_code(home, user):
    (listed,) = home.glob("desk-runs/runs/*/code.listing")
    for entry in listing.records(listed.read_bytes()):  # The sample has only whole seconds.
        os.utime(listed.with_name("shared") / entry.path, ns=(entry.mtime_ns, entry.mtime_ns))
    assert "freed 2 files" in user("clean", "--code", "sample", "--yes").stderr
    assert "lost" not in user("resume", "sample", "--set", "params.broken=0", "--follow").stderr
    user("fetch", "report.txt", "--to", "out")
    assert (user.project / "out/report.txt").read_text() == "frozen 2\n"


def test_a_stored_job_file_and_profile_still_run(home, user):
    user("submit", home / "project/sample.yaml", "--set", "params.broken=0", "--follow")
