import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

NEWER_HPCKIT = """
from hpckit import cli, records

def with_new_key(to_json, inner):
    def extended(self):
        data = to_json(self)
        return data | {"new": 1, inner: [part | {"new": 1} for part in data[inner]]}
    return extended

records.Record.to_json = with_new_key(records.Record.to_json, "steps")
records.Submission.to_json = with_new_key(records.Submission.to_json, "batches")
raise SystemExit(cli.main())
"""


def test_the_keys_of_a_newer_hpckit_outlast_a_resume_by_this_one(user, site, tmp_path):
    job = user.job('[ "$luck" = good ]', params={"luck": "bad"})
    command = [sys.executable, "-c", NEWER_HPCKIT, "submit", job]
    run = subprocess.check_output(command, cwd=user.project, env=os.environ | user.env, text=True).strip()
    user.wait(run)
    second, third = ({"XDG_STATE_HOME": str(tmp_path / name)} for name in ("second", "third"))
    user("status", "--cluster", site.profile, env=second)
    user("resume", run, "--set", "params.luck=good", "--follow", env=second)
    user("status", "--cluster", site.profile, env=third)
    with closing(sqlite3.connect(tmp_path / "third/hpckit/runs.sqlite")) as db:
        row = db.execute("SELECT run, submissions FROM runs WHERE id = ?", [run]).fetchone()
    stored, (first, resumed) = map(json.loads, row)
    parts = (stored, stored["steps"][0], first, first["batches"][0], resumed)
    assert [part.get("new") for part in parts] == [1, 1, 1, 1, None]
