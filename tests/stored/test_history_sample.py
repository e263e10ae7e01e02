"""history-1.tar.gz is a home folder without its project. Its run came from a job file with `extends`, `sweep_file`,
`params_as` and `metrics`, failed in one point, and was annotated. Its index has been searched."""

import json

import pytest

pytestmark = pytest.mark.slow


def test_an_annotated_run_from_a_sheet_opens_whole_and_goes_on(user, unpack_home):
    unpack_home("history-1.tar.gz")
    (found,) = json.loads(user("status", "--cluster", "desk", "--where", "word=b", "--json").stdout)
    assert (found["name"], found["tags"], found["note"]) == ("renamed", ["first", "second"], "kept")
    assert [(job["point"], job["state"]) for job in found["jobs"]] == [(1, "failed")]
    user("resume", "renamed", "--set", "params.broken=0", "--follow")
    assert [row["metrics"] for row in json.loads(user("results", "renamed", "--json").stdout)] == [{"n": 1}, {"n": 2}]
    assert user("cat", "renamed/0", "A").stdout == "frozen\n"
    again = user("rerun", "renamed/0", "--cluster", "desk", "--follow")
    assert again.stdout == "--broken 1 --layers 8 8 --n 1 --word a\n"
