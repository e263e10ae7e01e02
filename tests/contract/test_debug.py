"""HPCKIT_DEBUG shows what is sent and answered, and never a secret."""

import json
import re

import pytest

SECRET = "s3cr3t-9f27ab"


@pytest.mark.needs("secrets")
def test_the_debug_log_holds_no_secret_though_the_job_prints_and_saves_it(user):
    user.env |= {"HPCKIT_DEBUG": "1", "HIDDEN": SECRET}
    # Status picks the second line out of a failed job's log, since it looks like a scheduler's kill message.
    command = (
        """echo "$HIDDEN"; echo "hpckit: attempt 1 $HIDDEN"; echo "{\\"x\\": \\"$HIDDEN\\"}" >metrics.json; false"""
    )
    submitted = user("submit", user.job(command, environment={"secrets": ["HIDDEN"]}), "--json")
    run = json.loads(submitted.stdout)["id"]
    done = {name: user(name, run, status=None) for name in ("wait", "status", "logs", "why", "results")}
    done["fetch"] = user("fetch", run, "--to", "out")
    assert SECRET in done["logs"].stdout
    assert SECRET in (user.project / "out/metrics.json").read_text()

    for each in (submitted, *done.values()):
        entries = re.findall(r"(?m)^\d\d:\d\d:\d\d\.\d{3} hpckit #.*(?:\n    .*)*", each.stderr)
        assert entries, each.args
        assert SECRET not in "\n".join(entries)
        assert max(map(len, entries)) < 5000
    assert "[runtime/login.sh]" in submitted.stderr
    assert re.search(rf"{run}/steps/\S+\.state:.* failed", done["wait"].stderr)
    assert re.search(
        r"> enter_steps .*\n.* read_log .*\n.* < \d+\.\d{3} s, status 0, \d+ bytes received", done["logs"].stderr
    )
