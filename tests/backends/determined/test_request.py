"""What a job becomes, and what is refused, without any master."""

import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import hpckit
from hpckit import shell
from hpckit.backends.determined.options import DeterminedOptions
from hpckit.errors import InputError

pytestmark = pytest.mark.offline


def config(cluster="determined", **keys):
    return yaml.safe_load(hpckit.render({"command": "true", **keys}, cluster=cluster))


def test_the_lins_profile_fills_in_the_users_name_and_the_labs_habits(monkeypatch):
    monkeypatch.setenv("DET_USER", "mei")
    made = config("lins", name="unet", resources={"gpus": 2, "gpu_type": "4090", "account": "vision", "time": "2h"})
    assert made["description"] == "mei: unet"
    assert made["resources"] == {"slots": 2, "resource_pool": "64c128t_512_4090", "shm_size": 4 << 30}
    assert {mount["container_path"]: mount["host_path"] for mount in made["bind_mounts"]} == {
        "/home/mei": "/home/mei",
        "/run/determined/workdir/home": "/home/mei",
        "/run/determined/workdir/data": "/labdata0/vision",
    }
    assert made["entrypoint"][:3] == ["timeout", "--kill-after=10", "7200"]
    assert "OMP_NUM_THREADS=2 MKL_NUM_THREADS=2" in made["entrypoint"][-1]
    assert "labdata0" not in str(config("lins"))


def test_an_input_displaces_the_profiles_mount_of_the_same_name():
    mounts = config("lins", inputs={"data": "/sets/a"}, resources={"account": "vision"})["bind_mounts"]
    assert [mount["host_path"] for mount in mounts if mount["container_path"].endswith("/data")] == ["/sets/a"]


def test_a_job_without_gpus_takes_no_slot_and_its_container_is_the_image():
    made = config(environment={"container": "docker://pytorch/pytorch:2.4"})
    assert (made["resources"], made["environment"]["image"]) == ({"slots": 0}, "pytorch/pytorch:2.4")


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"resources": {"nodes": 2}}, "resources.nodes"),
        ({"resources": {"memory": "8G"}}, "resources.memory"),
        ({"resources": {"account": "x"}}, "resources.account"),
        ({"resources": {"partition": "a,b"}}, "resources.partition"),
        ({"environment": {"modules": ["cuda"]}}, "environment.modules"),
        ({"environment": {"secrets": ["TOKEN"]}}, "environment.secrets"),
        ({"environment": {"container": "~/image.sif"}}, "environment.container"),
        ({"steps": {"a": {}, "b": {"needs": ["a"]}}}, "steps.b.needs"),
        ({"sweep": {"n": "0..3"}, "max_parallel": 2}, "max_parallel"),
        ({"sweep": {"n": "0..3"}, "points_per_job": 2}, "points_per_job"),
        ({"sweep": {"n": "0..999"}}, "sweep"),
        ({"max_requeues": 2, "resources": {"time": "1h"}}, "max_requeues"),
        ({"notify": "end"}, "notify.when"),
        ({"inputs": {"data": "$SCRATCH/set"}}, "inputs.data"),
        ({"inputs": {"data": "gs://bucket/set"}}, "inputs.data"),
    ],
)
def test_what_determined_cant_honour_is_refused_by_name(keys, named):
    with pytest.raises(InputError, match=f"{named}: "):
        config(**keys)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
def test_any_text_survives_the_configs_yaml(text):
    assert f"export word={shell.quote(text)}\n" in config(params={"word": text})["entrypoint"][-1]


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("10.0.1.66", "http://10.0.1.66:8080"),
        ("http://Det.test/", "http://det.test:80"),
        ("https://det.test/lab/", "https://det.test:443/lab"),
        ("det.test:81", "http://det.test:81"),
    ],
)
def test_the_master_is_spelled_as_in_dets_token_store(written, key):
    assert DeterminedOptions(master=written).address == key


def test_render_needs_no_extra_and_submit_says_how_to_install_it(user):
    without = "import sys; sys.modules['requests'] = None; from hpckit.cli import main; sys.exit(main())"

    def run(command):
        argv = [sys.executable, "-c", without, command, user.job("true"), "--cluster", "determined"]
        return subprocess.run(argv, cwd=user.project, capture_output=True, text=True)

    assert "entrypoint:" in run("render").stdout
    refused = run("submit")
    assert (refused.returncode, "checkout[determined]" in refused.stderr) == (1, True)
