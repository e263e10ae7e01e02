"""What `why` says of a running job. nvidia-smi is a stand-in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hpckit import shell
from hpckit.config.job import Resources
from hpckit.diagnosis import running
from hpckit.schedulers.accounting import Details
from hpckit.schedulers.slurm.accounting import parse_so_far
from tests.contract.clusters.nodes import Driver
from tests.user import until

TWO = Resources(gpus=2)


def sampled(folder, readings, gap=60):
    """The supervisor's last line, after a sample every `gap` seconds. A reading has a word for each card."""
    files = ("runtime/processes.sh", "runtime/supervisor/capture.sh", "runtime/supervisor/sampling.sh")
    script = f"""
        unset SECONDS; SECONDS=0 gpus=2 attempt=1 state=0.state
        sample_gpus() {{ for busy in $reading; do echo "$busy, 500"; done; }}
        sample_processes() {{ echo 2048 $((SECONDS * 50)); }}
        start_sampling
        for reading; do SECONDS=$((SECONDS + {gap})) next_sample=0; sample; done
        cat 0.use; stop_sampling"""
    argv = ["bash", "-fc", shell.Program(*files).text() + script, "-", *readings]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert (done.stderr, list(folder.iterdir())) == ("", [])
    return running.parse(f"main/0.use:{done.stdout}")["main", 0]


@pytest.mark.parametrize(
    ("readings", "gap", "cause"),
    [
        (["0 0"] * 10, 60, "its GPUs have been idle for 9m"),
        (["90 90"] * 5 + ["0 0"] * 11, 60, "its GPUs have been idle for 10m"),
        (["90 0"] * 10, 60, "1 of its 2 GPUs has been idle for 9m"),
        (["0 0"] * 9, 60, None),
        (["0 0"] * 20, 10, None),
        (["0 0"] * 9 + ["3 1"] + ["0 0"] * 9, 60, None),
        (["0 0"] * 9 + [""] + ["0 0"] * 9, 60, None),
        (["[N/A] [N/A]"] * 12, 60, None),
        (["90 90 0 0"] * 12, 60, None),
    ],
)
def test_gpus_are_idle_only_after_many_samples_and_minutes_without_a_break(tmp_path, readings, gap, cause):
    sample = sampled(tmp_path, readings, gap)
    found = running.idle_gpus(sample, sample.seconds + 30, TWO)
    assert (found and found.cause) == cause
    assert running.idle_gpus(sample, sample.seconds + 600, TWO) is None


def test_what_is_too_little_or_too_old_to_judge_is_called_so(tmp_path):
    sample = sampled(tmp_path, ["80 80", "0 0", "0 0", "0 0"])
    assert running.describe(sample, 270, TWO, Details()) == [
        "time    4m30s",
        "CPU     0.5 of 1 cores busy, on average",
        "memory  2M at the highest sample",
        "GPU     20% busy, on average, 500M of memory at the most",
        "no GPU was busy in the last 2m, which is too short to judge",
    ]
    assert running.describe(sample, 3840, TWO, Details())[-1] == "its last sample is 1h old"
    assert running.describe(None, 60, TWO, Details()) == ["time    1m", "there are no samples of its use so far"]


def test_slurms_figures_add_the_running_steps_to_those_that_have_ended():
    ended = "9|60|8|01:00.000||2|/w/t\n9.0||8|01:00.000|mem=1G|1|\n9.1||8|00:00:00||2|\n"
    assert parse_so_far(f"live|9.1|cpu=00:02:00,mem=4G\n{ended}", "t") == Details(None, 3600, 8, 180, 2048)
    assert parse_so_far(ended, "t") == Details(None, 3600, 8)


def test_a_running_job_shows_its_use_and_an_idle_point_is_picked_out(user, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    driver = Driver(tmp_path / "driver")
    driver.show({}, {})
    (tmp_path / "nvidia-smi").write_text(
        f'#!/bin/sh\ncase $1 in --id=*) echo "70, 1024" ;; *) exec {driver.folder}/nvidia-smi "$@" ;; esac\n'
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    user.env |= {"HPCKIT_CLUSTER": "local", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    user.write(
        "hold.py", "import time\nheld = b'x' * (100 << 20)\nwhile time.process_time() < 2: pass\ntime.sleep(600)"
    )
    run = user.submit(f"{sys.executable} hold.py", resources={"gpus": 1, "time": "1h"}, sweep={"seed": [1, 2]})
    steps = Path(user.status(run)["dir"], "steps/main")
    until(lambda: [bool(re.search("cpu=[1-9] ", file.read_text())) for file in steps.glob("*.use")] == [True] * 2)
    said = until(lambda: re.search(r"(?s).*CPU +\d\.\d.*memory  1\d\dM.*", user("why").stdout))[0]
    assert "(and 1 more like it): nothing is known to be wrong" in said
    assert re.search(r"time +\w+ of 1h", said)
    assert "GPU     70% busy" in said

    def after_a_lull():
        (steps / "1.use").write_text("attempt=1 seconds=900 cpu=1 memory=9 gpu=0 gpu_memory=0 idle=840:30,;\n")
        return f"{run}/1 running: its GPU has been idle for 14m" in user("why").stdout

    until(after_a_lull)
    user("cancel", run)
    until(lambda: not list(steps.glob("*.use")), 30)
