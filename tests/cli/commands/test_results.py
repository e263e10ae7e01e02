import json

import pytest

pytestmark = pytest.mark.slow


def metrics(shown):
    return [row["metrics"] for row in json.loads(shown.stdout)]


def test_a_shipped_metrics_file_counts_only_once_the_job_has_written_it(user):
    user.write("metrics.json", '{"acc": 0.9}')
    user.wait(user.submit("true"))
    assert metrics(user("results", "--json")) == [{}]
    user.wait(user.submit("""echo '{"acc": 0.5}' >metrics.json"""))
    assert metrics(user("results", "--json")) == [{"acc": 0.5}]


def test_a_diverged_metric_and_a_file_that_jobs_share_are_named(user):
    train = """echo '{"loss": NaN, "big": 1e999, "acc": 0.1}' >metrics.json"""
    both = f"touch started$HPCKIT_POINT; until [ -e started0 -a -e started1 ]; do sleep 0.1; done; {train}; sleep 1"
    run = user.wait(user.submit(both, array="0-1", max_parallel=2))["id"]
    shown = user("results", "--json")
    assert metrics(shown) == [{}, {"loss": None, "big": None, "acc": 0.1}]
    assert all(text in shown.stderr for text in ("several jobs share", f"loss of {run}/1", f"big of {run}/1"))
