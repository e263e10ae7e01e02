"""`gpus --all` asks the user's own clusters, and no others."""

import json
import os
import socket

import pytest

from hpckit import folders
from hpckit.config import clusters
from hpckit.runs import free_gpus
from tests.contract.clusters.nodes import Driver


@pytest.fixture
def own():
    def own(name, text):
        clusters.own_folder().mkdir(parents=True, exist_ok=True)
        (clusters.own_folder() / f"{name}.yaml").write_text(text)

    return own


def test_a_built_in_profile_counts_only_once_it_is_chosen(own, monkeypatch):
    def names():
        return [profile.name for profile in free_gpus._users_clusters()]

    assert len(list(folders.bundled("clusters").glob("*.yaml"))) > 1
    assert names() == ["local"]
    own("lab", "scheduler: direct\nworkdir: /lab")
    own("lab-long", "extends: lab\ndefaults: {resources: {time: 1d}}")
    assert len(names()) == 1
    monkeypatch.setenv("HPCKIT_CLUSTER", "local")
    assert names()[1:] == ["local"]


def test_clusters_that_cannot_answer_are_named_and_the_others_shown(user, own, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    driver = Driver(tmp_path / "driver")
    driver.show({}, {"memory.used": "9000"}, {})
    user.env["PATH"] = f"{driver.folder}:{os.environ['PATH']}"
    user.write("once.yaml", f"scheduler: direct\nworkdir: {tmp_path}/once")
    user.wait(user.submit("true", "--cluster", "./once.yaml"))
    own("lab", f"scheduler: direct\nworkdir: {tmp_path}/lab")
    own("broken", "scheduler: nope")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (tmp_path / "ssh").write_text(f"Host down\n  HostName 127.0.0.1\n  Port {closed.getsockname()[1]}\n")
        own("down", f"scheduler: slurm\nssh: {{host: down, config_file: {tmp_path}/ssh}}")
        done = user("gpus", "--all")
        rows = json.loads(user("gpus", "--all", "--json").stdout)
    header, *lines = map(str.split, done.stdout.splitlines())
    assert header == ["CLUSTER", "PLACE", "TYPE", "FREE", "TOTAL"]
    assert [(line[0], *line[-2:]) for line in lines] == [("lab", "2", "3"), ("once", "2", "3")]
    assert "warning: down is left out" in done.stderr
    assert "warning: broken is left out" in done.stderr
    assert [(row["cluster"], row["card"], row["free"]) for row in rows][:2] == [("lab", 0, 1), ("lab", 1, 0)]


def test_it_fails_if_no_cluster_answers_or_one_is_named(user, own):
    own("broken", "scheduler: nope")
    assert "none of your clusters" in user("gpus", "--all", status=1).stderr
    assert "leave out one" in user("gpus", "--all", "--cluster", "local", status=2).stderr
