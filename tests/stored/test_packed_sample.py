"""packed-1.tar.gz is a home folder with no index: an allocation that has ended, and a packed sweep that failed in one
point inside it. The sweep's points share their links, and `clean --code` has freed its code."""

import json
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_a_packed_run_from_an_allocation_opens_whole_and_is_resumed_in_the_queue(user, own_settings):
    sample = Path(__file__).with_name("packed-1.tar.gz")
    subprocess.run(["tar", "-xzf", sample, "--no-same-owner", "-C", own_settings], check=True)
    sweep, held = json.loads(user("status", "--cluster", "desk", "--json").stdout)
    assert (held["name"], held["state"]) == ("alloc", "completed")
    assert [job["state"] for job in sweep["jobs"]] == ["completed", "failed", "completed"]
    assert "takes no more runs" in user("resume", "sample", "--in", "alloc", status=1).stderr
    user("resume", "sample", "--set", "params.broken=0", "--follow")
    user("fetch", "sample", "--to", "out")
    made = [path.read_text() for path in sorted((user.project / "out").rglob("*")) if path.is_file()]
    assert made == ["frozen 1\n", "frozen 2\n", "frozen 3\n"]
