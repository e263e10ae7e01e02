"""What `render` makes of a job. Nothing here connects."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpckit
from hpckit.backends.gce import machines
from hpckit.config import clusters
from hpckit.config.job import Resources
from hpckit.config.units import Memory
from hpckit.errors import InputError
from testcluster.gce import catalog

PROFILE = "extends: gce\nworkdir: gs://lab/runs\ngce: {project: my-lab, zones: [us-central1-a]}\n"


@pytest.fixture
def profile(tmp_path):
    (tmp_path / "cloud.yaml").write_text(PROFILE)
    return tmp_path / "cloud.yaml"


def parts(profile, **keys):
    text = hpckit.render({"command": "echo hello", "code": False, **keys}, cluster=profile)
    return [part.partition("\n")[2] for part in text.split("# ---- ")[1:]]


def vm(profile, **keys):
    return json.loads(parts(profile, **keys)[0])


@pytest.mark.parametrize(
    ("resources", "machine", "attached"),
    [
        ({}, "custom-1-3840", None),
        ({"cpus_per_task": 5, "memory": "24G"}, "custom-6-24576", None),
        ({"cpus_per_task": 8, "memory": "1G"}, "custom-8-7424", None),
        ({"memory": "30G"}, "custom-6-30720", None),
        ({"gpus": 2, "cpus_per_task": 2}, "custom-2-7680", "nvidia-tesla-t4"),
        ({"gpus": 1, "gpu_type": "nvidia-tesla-p4", "machine_type": "n1-highmem-8"}, "n1-highmem-8", "nvidia-tesla-p4"),
        ({"gpus": 1, "gpu_type": "L4", "memory": "40G"}, "g2-standard-12", None),
        ({"gpus": 4, "gpu_type": "a100"}, "a2-highgpu-4g", None),
        ({"gpus": 2, "gpu_type": "h100", "spot": True}, "a3-highgpu-2g", None),
        ({"gpus": 8, "gpu_type": "h100"}, "a3-highgpu-8g", None),
        ({"gpus": 8, "machine_type": "a3-ultragpu-8g"}, "a3-ultragpu-8g", None),
    ],
)  # fmt: skip
def test_resources_become_the_smallest_machine_that_has_them(profile, resources, machine, attached):
    made = vm(profile, resources=resources)
    assert made["machineType"] == f"zones/us-central1-a/machineTypes/{machine}"
    gpus = {"acceleratorType": f"zones/us-central1-a/acceleratorTypes/{attached}"}
    assert made.get("guestAccelerators") == (attached and [gpus | {"acceleratorCount": resources["gpus"]}])
    assert made["scheduling"]["onHostMaintenance"] == ("TERMINATE" if "gpus" in resources else "MIGRATE")


@given(st.integers(1, 96), st.none() | st.integers(1, 624 << 10))
def test_every_custom_machine_is_valid_and_large_enough(cpus, mib):
    machine = machines.choose(Resources(cpus_per_task=cpus, memory=mib and Memory(mib)), clusters.load("gce"))
    found = catalog.resource(f"zones/us-central1-a/machineTypes/{machine.type}")
    assert found["guestCpus"] >= cpus
    assert found["memoryMb"] >= (mib or 0)


def test_compute_engine_deletes_the_vm_after_the_job_and_keep_alive_have_had_their_time(profile):
    scheduling = vm(profile, resources={"time": "2h", "spot": True}, keep_alive="30m")["scheduling"]
    assert scheduling == {
        "provisioningModel": "SPOT",
        "onHostMaintenance": "TERMINATE",
        "automaticRestart": False,
        "maxRunDuration": {"seconds": str(2 * 3600 + 1800 + 3600)},
        "instanceTerminationAction": "DELETE",
    }


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"environment": {"modules": ["cuda"]}}, "environment.modules"),
        ({"environment": {"secrets": ["TOKEN"]}}, "environment.secrets"),
        ({"resources": {"nodes": 2}}, "resources.nodes"),
        ({"resources": {"partition": "gpu"}}, "resources.partition"),
        ({"resources": {"time": None}}, "resources.time"),
        ({"resources": {"time": "120d"}}, "resources.time"),
        ({"resources": {"gpus": 3}}, "resources.gpus"),
        ({"resources": {"gpus": 1, "gpu_type": "k80"}}, "resources.gpu_type"),
        ({"resources": {"gpus": 1, "gpu_type": "v100", "cpus_per_task": 16}}, "resources.cpus_per_task"),
        ({"resources": {"gpus": 2, "gpu_type": "h100"}}, "resources.spot"),
        ({"resources": {"memory": "1T"}}, "resources.memory"),
        ({"resources": {"machine_type": "../../x"}}, "resources.machine_type"),
        ({"sweep": {"n": "0..3"}}, "sweep"),
        ({"array": "0-3"}, "array"),
        ({"steps": {"main": {}, "next": {"needs": ["main"]}}}, "`steps`"),
        ({"max_requeues": 2}, "max_requeues"),
        ({"notify": ["end"]}, "notify"),
        ({"inputs": {"data": "~/data"}}, "inputs.data"),
    ],
)
def test_what_one_vm_cannot_honour_is_refused_by_name(profile, keys, named):
    with pytest.raises(InputError, match=f"{named}[.:]"):
        parts(profile, **keys)


@pytest.mark.parametrize(
    ("model", "image", "warned"), [("p100", "", True), ("v100", "image: own, ", False), ("t4", "", False)]
)
def test_a_card_that_is_too_old_for_the_default_images_driver_is_warned_of(monkeypatch, profile, model, image, warned):
    profile.write_text(PROFILE.replace("project:", f"{image}project:"))
    warnings = []
    monkeypatch.setattr("hpckit.feedback.warn", warnings.append)
    vm(profile, resources={"gpus": 1, "gpu_type": model})
    assert ("proprietary driver" in "".join(warnings)) == warned


def test_the_built_in_profile_says_all_that_it_still_needs():
    with pytest.raises(InputError, match=r"workdir .*gce\.project, gce\.zones"):
        parts("gce")


def test_an_endpoint_other_than_loopback_is_refused(profile):
    profile.write_text(PROFILE.replace("project:", "endpoint: 'http://example.invalid:80', project:"))
    with pytest.raises(InputError, match=r"gce\.endpoint"):
        parts(profile)


def test_users_whose_names_differ_only_in_what_a_label_cannot_hold_get_different_labels(profile):
    labels = []
    for name in ("Ada.L", "ada.l", "ada_l"):
        profile.write_text(PROFILE.replace("project:", f"user: {name}, project:"))
        made = vm(profile)
        labels.append(made["labels"]["hpckit-user"])
    assert len(set(labels)) == 3
    assert all(label.startswith("ada_l") for label in labels)


def test_the_scripts_pass_shellcheck_and_the_metadata_holds_nothing_of_the_job(profile):
    _, startup, shutdown, job = parts(profile)
    assert "echo hello" in job
    assert "hello" not in startup + shutdown
    for script in (startup, shutdown, job):
        subprocess.run([Path(sys.executable).with_name("shellcheck"), "-"], input=script, text=True, check=True)


def test_render_loads_no_http_client(profile):
    code = "import hpckit, sys; hpckit.render({'command': 'true'}, cluster=sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, profile], capture_output=True, text=True, check=True).stdout
    assert {"requests", "google.auth"}.isdisjoint(loaded.split())
