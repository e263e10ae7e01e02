"""Real Hydra and Optuna here, and real Slurm with an environment that has only Hydra."""

import json
import sys

import pytest
import yaml

from tests import stacks
from tests.user import until

pytestmark = pytest.mark.cluster

TRAIN = """
    import os, pathlib, time
    import hydra
    from hydra.core.hydra_config import HydraConfig

    @hydra.main(version_base=None, config_path="conf", config_name="config")
    def main(cfg):
        while not os.path.exists(cfg.gate):
            time.sleep(0.1)
        if cfg.x == 13:
            raise ValueError("unlucky")
        facts = [cfg.model.name, cfg.where, os.environ.get("SLURM_CPUS_PER_TASK"), hydra.utils.get_original_cwd()]
        pathlib.Path(HydraConfig.get().runtime.output_dir, "facts").write_text(" ".join(facts))
        return (cfg.x - 2) ** 2

    if __name__ == "__main__":
        main()
"""


@pytest.fixture
def project(slurm_user):
    user = slurm_user
    user.write("train.py", TRAIN)
    user.write(
        "conf/config.yaml", "defaults: [_self_, model: small]\nx: 0\ngate: /\nwhere: ${oc.env:SLURM_CLUSTER_NAME}\n"
    )
    user.write("conf/model/small.yaml", "name: small\n")
    user.write(
        "conf/model/big.yaml", "# @package _global_\nmodel: {name: big}\nhydra: {launcher: {cpus_per_task: 2}}\n"
    )
    user.write("multirun/old/big.ckpt", "of an earlier sweep")
    user.job(environment={"venv": str(stacks.venv("hydra-job"))}, resources={"cpus_per_task": 1})
    return user


def words(*overrides):
    return ["train.py", "--multirun", "hydra/launcher=hpckit", "hydra.launcher.job=job.yaml", *overrides]


def results(user, printed):
    return json.loads(user("results", "--tag", printed.split("--tag ")[1].split()[0], "--json").stdout)


def test_each_job_has_its_own_config_resources_and_folder_and_shows_its_overrides(project):
    done = project.python(*words("model=small,big", "x=1,5", "+note='a, b'", "hydra.launcher.timeout_min=5"))
    rows = results(project, done.stdout)
    assert [(row["params"], row["metrics"]) for row in rows] == [
        ({"model": model, "x": str(x), "note": "a, b"}, {"result": (x - 2) ** 2})
        for model in ("small", "big")
        for x in (1, 5)
    ]
    run = project.status(rows[3]["run"])
    assert run["jobs"][1]["params"] == rows[3]["params"]
    project("fetch", run["id"], "--to", "out")
    (facts,) = project.project.glob("out/points/main/1/multirun/*/*/3/facts")
    assert facts.read_text() == f"big test 2 {run['dir']}/points/main/1"
    assert "multirun" not in project("ls", run["id"]).stdout


def test_a_failed_job_raises_its_exception_and_a_wrong_key_is_named(project):
    beside_code = "hydra.sweep.dir='${oc.env:HPCKIT_SHARED_DIR,.}/logs'"
    error = project.python(*words("x=13,1", beside_code), status=1).stderr
    assert "points/main/1/logs/1/facts" in project("fetch", "train/1", "--list").stdout
    assert "ValueError: unlucky" in error
    assert [job["state"] for job in project.status("train")["jobs"]] == ["failed", "completed"]
    assert "keeps the config" in project("resume", "train", "--fresh-code").stderr
    error = project.python(*words("hydra.launcher.partition=none such"), status=2).stderr
    assert "hydra.launcher: resources.partition" in error and "Traceback" not in error


def test_it_can_submit_and_leave_unless_the_sweeper_needs_results(project):
    leaving = ["hydra.launcher.wait=false", "+hydra.launcher.additional_parameters.hold=true"]
    project.python(*words("x=1,2", *leaving))
    assert [job["state"] for job in project.status("train")["jobs"]] == ["pending"] * 2
    error = project.python(*words("hydra/sweeper=optuna", "x=interval(0,4)", *leaving), status=2).stderr
    assert "OptunaSweeper needs each job's result" in error


def test_optuna_gets_real_values_from_the_first_code_across_a_lost_connection(project, cluster):
    gate = cluster.add_folder() / "gate"
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=2", "x=interval(0,4)"]
    with cluster.link() as link:
        arguments = words(*search, f"gate={gate}", f"hydra.launcher.cluster={link.profile}")
        sweep = project.start(*arguments, program=[sys.executable])
        until(lambda: '"running"' in project("status", "--json").stdout)
        project.write("train.py", TRAIN.replace("** 2", "** 2 + 100"))
        link.cut()
        gate.touch()
        printed, warnings = sweep.communicate(timeout=300)
        assert sweep.returncode == 0, warnings
        rows = results(project, printed)
    assert "Connected" not in printed  # Paramiko's log.
    assert "keeps the code that it began with" in warnings
    values = [row["metrics"]["result"] for row in rows]
    assert len(values) == 4 and values == [(float(row["params"]["x"]) - 2) ** 2 for row in rows]
    (best,) = project.project.glob("multirun/*/*/optimization_results.yaml")
    assert yaml.safe_load(best.read_text())["best_value"] == min(values)
