"""Up to the VM's creation. Most of these VMs never boot."""

import json

import pytest

import hpckit
from hpckit import feedback
from hpckit.errors import HpckitError
from testcluster.gce.cloud import BUCKET, Fault
from tests.user import until

pytestmark = [pytest.mark.offline, pytest.mark.slow]


@pytest.fixture(autouse=True)
def no_boot(cloud):
    cloud.compute.boots = False


def is_insert(call):
    return call.method == "compute.instances.insert"


def assert_nothing_is_left(user, cloud, bucket):
    assert (cloud.compute.created, bucket) == ([], {})
    assert user("status", "--json").stdout == "[]\n"


def test_all_that_is_wrong_is_reported_at_once(user, cloud, bucket, set_options):
    set_options(network="nope", image="gone", zones=["europe-west4-a", "mars-west1-a"], min_cpu_platform="Z80")
    job = user.job("true", resources={"gpus": 1, "machine_type": "n1-huge"}, inputs={"data": f"gs://{BUCKET}/absent"})
    cloud.profile.write_text(cloud.profile.read_text().replace(BUCKET, "no-bucket"))
    said = user("submit", job, status=2).stderr
    assert said.startswith("It can use up to 24 GPU-hours")
    assert [line.split(":")[0].strip() for line in said.splitlines()[2:-1]] == [
        "workdir", "gce.image", "gce.network", "inputs.data", "gce.min_cpu_platform", "resources.machine_type",
        "resources.gpu_type", "gce.zones",
    ]  # fmt: skip
    assert_nothing_is_left(user, cloud, bucket)


def test_a_named_machine_a_disk_and_a_network_that_are_too_little_for_the_job_are_refused(user, set_options):
    set_options(network="lab", disk_size="50G")
    resources = {"machine_type": "g2-standard-4", "gpus": 2, "cpus_per_task": 8, "memory": "32G"}
    said = user("submit", user.job("true", resources=resources), "--dry-run", status=2).stderr
    for problem in ("less than the 100G", "lab is a custom-mode network", "has 4 vCPUs", "has 16G", "has 1 GPUs"):
        assert said.count(problem) == 1


def test_with_nobody_to_ask_it_shows_the_vm_and_makes_nothing(user, cloud, bucket):
    del user.env["HPCKIT_YES"]
    job = user.job("true", resources={"gpus": 1, "cpus_per_task": 4, "spot": True})
    said = user("submit", job, status=1).stderr
    assert "custom-4-15360 with 1 nvidia-tesla-t4, Spot" in said
    assert "--yes" in said
    assert_nothing_is_left(user, cloud, bucket)
    user("submit", job, "--yes")
    assert len(cloud.compute.created) == 1


def test_the_question_comes_before_anything_is_written(cloud, bucket, monkeypatch):
    seen = []
    monkeypatch.setattr(feedback, "confirm", lambda question: seen.append((question, dict(bucket))) or True)
    run = hpckit.submit({"command": "true", "code": False}, cluster=cloud.profile)
    ((question, held),) = seen
    assert ("project test-lab" in question, held) == (True, {})
    assert [machine.name for machine in cloud.compute.created] == [run.scheduler_id]


def test_the_profiles_keys_reach_the_vm_and_a_zone_that_lacks_something_is_passed_over(user, cloud, set_options):
    zones = ["europe-west4-a", "us-central1-b"]
    set_options(zones=zones, network="lab", subnet="gpus", image="lab-image", external_ip=False, disk_type="pd-ssd")
    set_options(min_cpu_platform="Intel Skylake", service_account="jobs@test-lab.example", disk_size="20G")
    assert "europe-west4 has no subnet gpus" in user("submit", user.job("true")).stderr
    (machine,) = cloud.compute.created
    assert (machine.zone, machine.request["minCpuPlatform"]) == ("us-central1-b", "Intel Skylake")
    assert machine.request["serviceAccounts"][0]["email"] == "jobs@test-lab.example"
    assert machine.request["networkInterfaces"] == [
        {
            "network": "projects/test-lab/global/networks/lab",
            "subnetwork": "projects/test-lab/regions/us-central1/subnetworks/gpus",
        }
    ]
    assert machine.request["disks"][0]["initializeParams"] == {
        "sourceImage": "projects/test-lab/global/images/lab-image",
        "diskSizeGb": "20",
        "diskType": "zones/us-central1-b/diskTypes/pd-ssd",
    }


def test_a_zone_without_capacity_moves_on_to_the_next(user, cloud, bucket):
    cloud.compute.exhausted = {"us-central1-a", "us-central1-b"}
    assert "no capacity for this VM" in user("submit", user.job("true"), status=1).stderr
    assert_nothing_is_left(user, cloud, bucket)
    cloud.compute.exhausted = {"us-central1-a"}
    assert user.status(user.submit("true"))["reason"] == "its VM in us-central1-b is staging"


def test_a_quota_error_names_the_quota_and_leaves_nothing(user, cloud, bucket):
    cloud.compute.gpu_quota = 0
    said = user("submit", user.job("true", resources={"gpus": 1}), status=1).stderr
    assert "Quota 'GPUS_ALL_REGIONS' exceeded. Limit: 0.0" in said
    assert_nothing_is_left(user, cloud, bucket)


def test_lost_replies_and_passing_errors_make_one_vm(user, cloud):
    cloud.faults += [
        Fault(is_insert, times=1),
        Fault(is_insert, 503, times=1),
        Fault(lambda call: call.parameters.get("name", "").endswith("submission-1.json"), times=1),
        Fault(lambda call: call.parameters.get("name", "").endswith("code.tar"), 500, times=1),
        Fault(lambda call: call.method == "compute.zoneOperations.wait", 429, times=1),
    ]
    user.submit("true")
    assert [fault.times for fault in cloud.faults] == [0] * 5
    assert len(cloud.compute.created) == 1


def test_a_vm_that_was_never_confirmed_is_found(user, cloud):
    cloud.faults.append(Fault(is_insert))
    result = user("submit", user.job("true"), "--json")
    assert "The reply was lost" in result.stderr
    assert [machine.name for machine in cloud.compute.created] == [json.loads(result.stdout)["scheduler_id"]]


def test_a_vm_that_turns_up_after_its_submission_was_given_up_runs_nothing_and_goes(user, cloud, bucket):
    cloud.faults.append(Fault(is_insert, 503))
    assert "safe to try again" in user("submit", user.job("echo ran"), status=75).stderr
    cloud.compute.boots = True
    cloud.compute.instances_insert(next(filter(is_insert, cloud.calls)))
    until(lambda: not cloud.compute.machines)
    assert b"called off" in cloud.compute.created[0].serial()
    assert not [name for name in bucket if name.endswith(("/log", "/state"))]


def test_a_killed_submit_is_settled_by_the_next_command(user, cloud):
    def kill(call):
        if call.method == "compute.zoneOperations.wait":
            submitting.kill()

    cloud.faults.append(Fault(kill))
    submitting = user.start("submit", user.job("echo once"))
    submitting.communicate()
    assert user.status("job")["state"] == "pending"
    (machine,) = cloud.compute.created
    machine.boot()
    assert user("logs", "-f").stdout == "once\n"


def test_an_expired_login_says_how_to_log_in(user, cloud, bucket):
    cloud.faults.append(Fault(lambda call: True, 401))
    assert "gcloud auth application-default login" in user("submit", user.job("true"), status=1).stderr
    assert_nothing_is_left(user, cloud, bucket)


def test_a_login_that_cannot_be_renewed_says_so_and_a_loopback_profile_looks_for_no_credentials(cloud, monkeypatch):
    from google.auth import credentials, exceptions

    def expire(*_):
        raise exceptions.RefreshError("invalid_grant")

    monkeypatch.setattr("google.auth.default", lambda **_: pytest.fail("real credentials were looked for"))
    monkeypatch.setattr(credentials.AnonymousCredentials, "before_request", expire)
    with pytest.raises(HpckitError, match=r"(?s)has expired.*invalid_grant.*application-default login"):
        hpckit.submit({"command": "true", "code": False}, cluster=cloud.profile, yes=True)
    assert cloud.calls == []


def test_a_missing_permission_is_reported_in_googles_words(user, cloud, bucket):
    cloud.faults.append(Fault(is_insert, 403))
    assert "compute.instances.insert is refused" in user("submit", user.job("true"), status=1).stderr
    assert_nothing_is_left(user, cloud, bucket)


def test_waiting_for_an_active_run_is_refused(user, cloud):
    first = user.submit("true")
    assert "--after" in user("submit", "job.yaml", "--after", first, status=2).stderr
    assert len(cloud.compute.created) == 1


def test_the_debug_log_shows_each_call_and_not_its_token(cloud, monkeypatch, caplog):
    def sign(credentials, request, method, url, headers):
        headers["authorization"] = "Bearer ya29.hidden"

    monkeypatch.setattr("google.auth.credentials.AnonymousCredentials.before_request", sign)
    monkeypatch.setattr(cloud, "tokens", lambda: {"ya29.hidden"})
    monkeypatch.setenv("HPCKIT_DEBUG", "1")
    hpckit.submit({"command": "true", "code": False}, cluster=cloud.profile, yes=True)
    log = [record.getMessage() for record in caplog.records if record.name == "hpckit"]
    assert {call.headers["authorization"] for call in cloud.calls} == {"Bearer ya29.hidden"}
    assert len(log) == 2 * len(cloud.calls)
    assert [entry for entry in log if "> POST" in entry and "/instances" in entry]
    assert "ya29" not in "".join(log)
