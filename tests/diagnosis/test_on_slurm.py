"""Each failure is provoked for real."""

import json
import re
import shlex

import pytest

from tests.user import until

pytestmark = pytest.mark.cluster
HOG = "python3 -c 'import time; held = b\"x\" * (400 << 20); time.sleep(600)'"


def test_dead_jobs_are_diagnosed(slurm_user):
    user = slurm_user
    user.write("train.py", "def step():\n    return 1 / 0\nstep()\n")
    cases = {
        "time": ("sleep 600", {"resources": {"time": "1m"}}, ["limit of 1m", "DUE TO TIME LIMIT", "resources.time=2m"]),
        "memory": (HOG, {"resources": {"memory": "100M"}}, ["memory at 100M", "exceeded memory", "resources.memory="]),
        "ranks": (HOG, {"resources": {"memory": "100M"}, "launcher": "srun"}, ["ran out of memory"]),
        "module": ("true", {"environment": {"modules": "cuda/99"}}, ["no module of that name", '"cuda/99"']),
        "typo": ("pyhton train.py", {}, ["the command pyhton wasn't found"]),
        "python": ("python3 train.py", {}, ["ZeroDivisionError at train.py:2", "return 1 / 0", "--fresh-code"]),
        "srun": ("sh -c 'echo last words; exit 7'", {"launcher": "srun"}, ["code 7", "others\n  | last words\n  look"]),
        "unknown": ("echo last words; exit 9", {}, ["doesn't know", "| last words"]),
    }
    for name, (command, keys, _) in cases.items():
        user.submit(command, name=name, **keys)
    for name, (_, _, expected) in reversed(cases.items()):
        waited = user("wait", name, status=None).stderr
        said = user("why", name).stdout
        assert [words for words in expected if words not in said] == [], said
        assert said.split("\n")[0] in waited


@pytest.mark.parametrize(
    ("resources", "cause"),
    [({"partition": "nope"}, "no such partition"), ({"gpus_per_node": 5}, "no nodes that big")],
)
def test_a_refused_submit_is_diagnosed(user, cluster, resources, cause):
    said = user("submit", user.job("true", resources=resources), "-c", cluster.add_profile("bare"), status=1).stderr
    assert cause in said
    assert "| sbatch: error:" in said


def test_a_waiting_job_is_explained_and_shows_in_the_queue_beside_others(slurm_user, cluster):
    user = slurm_user
    blocker = "sbatch --parsable -N2 --gres=gpu:4 -t 60 -A lab -J $'evil\\e[2J' -o /dev/null --wrap 'sleep 600'"
    other = cluster.run(blocker).stdout.strip()
    try:
        waiting = user.submit("true", resources={"gpus": 1})
        said = until(lambda: re.search(r"isn't free yet\n.*\n  it may start in (5\dm|1h)", user("why", waiting).stdout))
        assert "Resources" in said[0]
        assert "won't start until" in user("why", user.submit("true", directives={"slurm": ["--hold"]})).stdout
        assert len(json.loads(user("status", "--queue", "--json").stdout)) >= 3
        (row,) = user("status", "--queue", "--account", "lab").stdout.splitlines()[1:]
        assert row.split()[:5] == [other, cluster.user, "running", "cpu", "evil?[2J"]
    finally:
        cluster.run(f"scancel {other}")


def test_slurm_tells_the_use_of_a_running_job_that_takes_no_samples(slurm_user, cluster):
    job = cluster.run(f"sbatch --parsable --mem=1G -t 5 -a 3 -o /dev/null --wrap {shlex.quote(HOG)}").stdout.strip()
    try:
        said = until(lambda: re.search(r"(?s)time .*memory  4\d\dM", slurm_user("why", job).stdout), 40)
        assert re.search(r"of 5m\n  CPU +\d\.\d of \d cores", said[0])
    finally:
        cluster.run(f"scancel {job}")


def test_a_finished_job_shows_its_use_and_counts_in_usage(user, cluster):
    folder = cluster.add_folder()
    (folder / "nvidia-smi").write_text('#!/bin/sh\n[ "$1" = --id=0,1 ] && printf "80, 1024\\n60, [N/A]\\n"\n')
    (folder / "nvidia-smi").chmod(0o755)
    user.env["HPCKIT_CLUSTER"] = str(cluster.add_profile("sampled", cluster.add_host(path=[folder]).alias))
    command = "python3 -c 'import time; held = b\"x\" * (300 << 20); time.sleep(8)'"
    resources = {"gpus": 2, "cpus_per_task": 8, "memory": "8G", "time": "2h", "account": "counted"}
    user.wait(user.submit(command, resources=resources))
    said = user("why").stdout
    assert re.search(r"memory  3\d\dM of 8G", said)
    assert "of 8 cores" in said
    assert "GPU     70% busy, on average, 1.0G" in said
    assert "resources: {time: 5m, cpus_per_task: 1, memory: 1G}" in said
    (row,) = until(lambda: json.loads(user("usage", "--account", "counted", "--since", "1h", "--json").stdout))
    assert (row["jobs"], row["user"]) == (1, cluster.user)
    assert row["core_hours"] == pytest.approx(4 * row["gpu_hours"])
    assert row["gpu_hours"] >= 2 * 8 / 3600
