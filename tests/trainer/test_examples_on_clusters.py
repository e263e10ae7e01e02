"""The examples, submitted as a user would: real Slurm, real mpirun, real training.

They take the prebuilt stacks in place of `environment.install`, which tests/backends/staging/test_venvs.py covers.
"""

import csv
import json
import re

import pytest

from hpckit.projects import examples
from tests import stacks

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("training_tools")]


def submit(user, job_file, stack, *flags):
    """Follow the job to its end and fetch it. Gives its log, its status and its results' folder."""
    venv = f"--set=environment.venv={stacks.venv(stack)}"
    log = user("submit", job_file, venv, "--follow", *flags, timeout=550).stdout
    (run,) = json.loads(user("status", "--json").stdout)
    user("fetch")
    return log, run, user.project / "hpckit-out" / run["id"] / "results" / f"{run['id']}-0"


@pytest.mark.cluster
@pytest.mark.parametrize(("job_file", "stack"), [("unet.yaml", "horovod"), ("unet-mpi4py.yaml", "mpi4py")])
def test_the_unet_learns_on_two_nodes_far_beyond_guessing_the_commonest_class(slurm_user, cluster, job_file, stack):
    examples.write("unet", slurm_user.project)

    log, run, results = submit(slurm_user, job_file, stack, "--", "--n_epochs=5")

    assert f"rank 0 of 2 ({stack})" in log and f"rank 1 of 2 ({stack})" in log
    assert cluster.run(f"sacct -nPX -o NodeList -j {run['scheduler_id']}").stdout.split()[-1] == "node[1-2]"
    metrics = json.loads((results / "metrics.json").read_text())
    assert metrics["mean_iou"] > 3 * metrics["commonest_class_mean_iou"]
    for name in ("checkpoints/best.keras", "checkpoints/latest.npz", "learning_curve.pdf", "predictions.png"):
        assert (results / name).stat().st_size > 1000


def test_the_autoencoder_halves_the_error_of_the_mean_image_on_this_machine(user):
    job_file = stacks.ROOT / "examples/autoencoder.yaml"

    _, _, results = submit(user, job_file, "mpi4py", "--cluster=local", "--", "--n_epochs=4")

    metrics = json.loads((results / "metrics.json").read_text())
    assert metrics["val_mse"] < metrics["mean_image_mse"] / 2
    assert (results / "reconstructions.pdf").read_bytes().startswith(b"%PDF")
    assert str(metrics["val_mse"]) in user("results", "--json").stdout


@pytest.mark.cluster
def test_the_unet_outlasts_the_time_limit_and_goes_on_from_its_checkpoint(slurm_user):
    examples.write("unet", slurm_user.project)
    # However fast the machine, the first attempt can't finish, and the next has at most two epochs to go.
    slurm_user.write(
        "prepare.sh",
        """
        python -m trainer.make_scenes scenes --train 96 --val 16
        epochs=1000000
        ((HPCKIT_ATTEMPT != 2)) || cat results/*/history.csv >so-far || :
        ((HPCKIT_ATTEMPT == 1)) || epochs=$(($(tail -n +2 so-far | wc -l) + 2))
        """,
    )
    job_file = slurm_user.project / "unet-mpi4py.yaml"
    text = job_file.read_text().replace("python -m trainer.make_scenes scenes", "source prepare.sh")
    job_file.write_text(text.replace('"$@"', '--n_epochs "$epochs"'))

    log, run, results = submit(slurm_user, job_file, "mpi4py", "--set=resources.time=3m", "--set=stop_notice=2m")

    assert run["state"] == "completed" and run["jobs"][0]["attempt"] >= 2
    saved = re.findall(r"saved (at image \d+ of epoch \d+)", log)
    assert saved and re.findall(r"resuming (.*)", log) == saved
    with (results / "history.csv").open() as table:
        history = list(csv.DictReader(table))
    epochs = [int(number) for number in re.findall(r"(?m)^epoch (\d+)/", log)]
    assert epochs == [int(row["epoch"]) for row in history] == list(range(1, len(history) + 1))
    assert float(history[-1]["loss"]) < float(history[0]["loss"])
