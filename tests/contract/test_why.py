import json


def test_why_names_a_failure_and_usage_counts_the_run(user):
    run = user.wait(user.submit("sleep 1; no-such-program"))
    (explanation,) = json.loads(user("why", "--json").stdout)
    assert (explanation["part"], explanation["cause"]) == (run["id"], "the command no-such-program wasn't found")
    assert sum(row["core_hours"] for row in json.loads(user("usage", "--json").stdout)) > 0
