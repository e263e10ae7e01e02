"""Which of a plain machine's GPUs are free, and how jobs claim them."""

import json
import os
import subprocess
import uuid

import pytest

from hpckit.schedulers.direct import dialect
from tests.contract.clusters.nodes import NO_DRIVER, Driver
from tests.user import until


@pytest.fixture
def driver(user, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    driver = Driver(tmp_path / "driver")
    user.env["PATH"] = f"{driver.folder}:{os.environ['PATH']}"
    return driver


def test_this_machines_cards_are_listed_with_why_each_is_not_free(user, driver):
    unknown = dict.fromkeys(("memory.used", "memory.total", "utilization.gpu"), "[N/A]")
    desktop = {"display_active": "Enabled", "memory.used": "1900", "utilization.gpu": "30"}
    cards = [{}, {"memory.used": "9000"}, unknown, unknown, desktop, {"mig.mode.current": "Enabled"}]
    driver.show(*cards, {"compute_mode": "Prohibited"}, {}, apps=[3])
    rows = json.loads(user("gpus", "--json", env={"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6"}).stdout)
    assert [(row["card"], row["free"], row["note"].split(",")[0]) for row in rows] == [
        (0, 1, "0 of 16160 MiB"),
        (1, 0, "busy"),
        (2, 1, ""),
        (3, 0, "busy"),
        (4, 1, "1900 of 16160 MiB"),
        (5, 0, "split by MIG"),
        (6, 0, "compute mode Prohibited"),
        (7, 0, "not in CUDA_VISIBLE_DEVICES"),
    ]
    driver.show(broken=NO_DRIVER)
    assert "couldn't communicate" in user("gpus", status=1).stderr


@pytest.mark.slow
def test_local_jobs_claim_cards_and_are_refused_what_the_machine_lacks(user, driver):
    def visible(**resources):
        return user("submit", user.job('echo "${CUDA_VISIBLE_DEVICES-all}"', resources=resources), "--follow").stdout

    driver.show({"memory.used": "9000"}, {}, knows_mig=False)
    assert (visible(gpus=1), visible(gpus=0), visible(nodelist="localhost")) == ("1\n", "\n", "all\n")
    driver.show("Unable to determine the device handle for GPU0000:01:00.0: Unknown Error", {})
    assert visible(gpus=1) == f"{driver.uuids[1]}\n"
    for key, value in [("gpus", 2), ("nodelist", "elsewhere"), ("memory", "900T")]:
        for flags in ([], ["--dry-run"]):
            refused = user("submit", user.job("true", resources={key: value}), *flags, status=1)
            assert f"resources.{key}:" in refused.stderr


def test_of_rivals_that_claim_a_card_in_the_same_instant_at_most_one_gets_it(tmp_path):
    batch, card = tmp_path / "runs/r/submissions/1/0", f"GPU-{uuid.uuid4()}"
    batch.mkdir(parents=True)
    (batch.parent / "claim.sh").write_text(dialect.Direct.files["claim.sh"].text())
    (batch.parent / "supervise.sh").write_text("read -r _")

    def claim(index):
        command = ["bash", batch.parent / "claim.sh", batch, str(index), "1", f"hpckit-claim=r/{index}:{card}"]
        return subprocess.Popen(command, stdin=subprocess.PIPE)

    def statuses(rivals):
        until(lambda: all(it.poll() or (batch / f"{it.args[3]}.claimed").exists() for it in rivals))
        return sorted((it.communicate(), it.returncode)[1] for it in rivals)

    assert statuses([claim(index) for index in range(8)])[1:] == [75] * 7
    holder = claim(8)
    until((batch / "8.claimed").exists)
    assert statuses([claim(9)]) == [75]
    assert statuses([holder]) == [0]
