import json


def test_a_working_site_passes_its_checks(user):
    checks = json.loads(user("clusters", "test", "--json").stdout)
    assert {check["result"] for check in checks} == {"ok"}
    assert checks[-1]["check"] == "job"
