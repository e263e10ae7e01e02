"""The U-Net on real TensorFlow, with real Horovod and mpi4py under mpirun."""

import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests import stacks
from trainer import batches, make_scenes

pytestmark = pytest.mark.slow

# 22 scenes make three steps of 8, the last filled up; 5 don't divide between two ranks.
SCENES = ["--train=22", "--val=5", "--width=16", "--height=12"]
TINY = ["--width=16", "--height=12", "--filters=2", "--levels=1", "--n_classes=5", "--n_epochs=2"]
PLAIN = ["--batch_norm=false", "--ignore_label=1"]
WITH_STATE = ["--batch-size=4", "--optimizer-name=adam", "--lr=0.01", "--scale-lr=true", "--warmup-epochs=1"]


def unet(folder, job_id, *flags, kind="rgb", warn=None):
    lists = [f"--{part}_list={folder}/scenes/{part}-{kind}.txt" for part in ("train", "val")]
    argv = [f"--job_dir={folder}", f"--job_id={job_id}", *lists, f"--input={kind}", *TINY, *flags]
    return {"module": "trainer.unet", "argv": argv, "warn": warn}


def one_process(folder):
    make_scenes.main([str(folder / "scenes"), *SCENES])
    return {"plain": unet(folder, "plain", *PLAIN, "--batch_size=8")}


def two_ranks(folder):
    make_scenes.main([str(folder / "scenes"), *SCENES])
    lines = (folder / "scenes/train-rgb.txt").read_text().splitlines()
    lines[line_that_only_rank_1_reads() - 1] = "broken.png train/00000-labels.png"
    (folder / "scenes/broken.txt").write_text("\n".join(lines))
    (folder / "scenes/broken.png").write_bytes((folder / "scenes/train/00000-rgb.png").read_bytes()[:100])

    def stopped(warn=None):
        return unet(folder, "stopped", *WITH_STATE, kind="depth", warn=warn)

    return {
        "plain": unet(folder, "plain", *PLAIN, "--batch_size=4"),
        "steady": unet(folder, "steady", *WITH_STATE, kind="depth"),
        "warned-in-training": stopped(warn=["SIGUSR1", 2]),
        "warned-in-validation": stopped(warn=["SIGTERM", 2]),
        "resumed": stopped(),
        "again": stopped(),
        "broken": unet(folder, "broken", *PLAIN, "--batch_size=4", f"--train_list={folder}/scenes/broken.txt"),
    }


def line_that_only_rank_1_reads():
    return batches.training_steps(22, 4, rank=1, ranks=2, seed=0, epoch=0)[1, 0] + 1


@pytest.fixture(params=stacks.STACKS)
def stack(request):
    return request.param


@pytest.fixture
def alone(train, stack):
    return train(one_process, stack)


@pytest.fixture
def paired(train, stack):
    return train(two_ranks, stack, ranks=2)


def test_the_installed_stack_is_used_only_when_there_are_several_ranks(alone, paired, stack):
    assert "rank 0 of 1 (one process)" in alone.record("plain")["output"]
    assert f"rank 1 of 2 ({stack})" in paired.record("plain", rank=1)["output"]


@pytest.mark.parametrize("name", ["plain", "steady"])
def test_ranks_end_with_equal_weights(paired, name):
    assert paired.record(name)["status"] == 0
    assert paired.record(name, rank=0)["weights"] == paired.record(name, rank=1)["weights"]


def test_two_ranks_match_one_process_with_twice_the_batch(alone, paired):
    first, last = alone.column("plain", "loss")
    assert last < 0.9 * first, "the weights must have moved for their match to mean anything"
    assert paired.record("plain")["weights"] == pytest.approx(alone.record("plain")["weights"], abs=1e-5)


def test_figures_cover_the_images_of_all_ranks(alone, paired):
    expected, figures = alone.metrics("plain"), paired.metrics("plain")
    assert figures.pop("images_per_second") > 0
    del expected["images_per_second"]
    assert figures == pytest.approx(expected, abs=1e-4)


def test_the_ignored_label_is_not_scored(alone):
    paths = sorted(alone.folder.glob("scenes/val/*-labels.png"))
    counts = np.bincount(np.ravel([np.asarray(Image.open(path)) for path in paths]))
    figures, scored = alone.metrics("plain"), np.delete(counts, 1)
    assert counts[1] and "class_accuracy/1" not in figures and "class_accuracy/2" in figures
    assert figures["commonest_class_mean_iou"] == pytest.approx(scored.max() / scored.sum() / 4)


def test_the_rate_warms_up_to_a_multiple_of_the_ranks(paired):
    assert paired.column("steady", "last_lr") == pytest.approx([0.01 * (1 + 2 / 3), 0.02])


def test_a_warning_to_one_rank_stops_all_at_the_same_step(paired):
    records = [paired.record("warned-in-training", rank) for rank in (0, 1)]
    assert [(record["status"], record["batches"]) for record in records] == [(85, 2), (85, 2)]
    assert "resuming at image 16 of epoch 1" in paired.record("warned-in-validation")["output"]


def test_a_warning_does_not_wait_for_validation_to_end(paired):
    assert [paired.record("warned-in-validation", rank)["status"] for rank in (0, 1)] == [85, 85]
    assert "resuming at image 24 of epoch 1" in paired.record("resumed")["output"]


def test_a_resumed_training_ends_where_an_unbroken_one_does(paired):
    assert paired.record("resumed")["status"] == 0
    assert paired.record("resumed")["weights"] == pytest.approx(paired.record("steady")["weights"], abs=1e-6)
    for name in ("loss", "val_loss", "last_lr"):
        assert paired.column("stopped", name) == pytest.approx(paired.column("steady", name), rel=1e-5)


def test_a_finished_training_ends_at_once(paired):
    for rank in (0, 1):
        record = paired.record("again", rank)
        assert (record["status"], record["batches"]) == (0, 0)
    assert "already finished" in paired.record("again")["output"]


def test_each_rank_has_its_own_tensorboard_log(paired):
    logs = [next(paired.folder.glob(f"plain/logs/rank-{rank}/events.*")).read_bytes() for rank in (0, 1)]
    assert all(b"mean_iou" in log and b"this_rank/loss" in log for log in logs)


def test_predictions_are_drawn(paired):
    with Image.open(paired.folder / "steady/predictions.png") as picture:
        assert len(picture.getcolors(2**24)) > 20


def test_a_corrupt_file_on_one_rank_names_its_line_and_ends_the_whole_job(paired):
    assert paired.status == 2
    place = f"{paired.folder}/scenes/broken.txt:{line_that_only_rank_1_reads()}"
    assert f"error: rank 1: {place}: can't read" in paired.errors


def test_processes_that_mpi_does_not_join_are_refused_rather_than_each_training_alone(training_tools, tmp_path):
    command = [*stacks.python("mpi4py"), "-m", "trainer.unet", *unet(tmp_path, "lost")["argv"]]
    environment = {**os.environ, **stacks.LOOPBACK_MPI, "PMI_SIZE": "2"}
    done = subprocess.run(command, cwd=stacks.ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and "2 processes were started, but mpi4py sees 1" in done.stderr
