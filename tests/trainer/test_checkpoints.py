import errno
from dataclasses import replace

import numpy as np
import pytest

from trainer import checkpoints
from trainer.checkpoints import Checkpoint, Progress
from trainer.errors import InputError
from trainer.settings import UnetSettings

SETTINGS = UnetSettings()


@pytest.fixture
def path(tmp_path):
    checkpoints.save(tmp_path / "latest.npz", Checkpoint(Progress(images=60), [np.arange(3)]), SETTINGS)
    return tmp_path / "latest.npz"


def test_a_write_that_fails_halfway_leaves_the_last_checkpoint(path):
    class FillsTheDisk:
        def __array__(self, *_, **__):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        checkpoints.save(path, Checkpoint(Progress(images=90), [np.zeros(9), FillsTheDisk()]), SETTINGS)
    assert checkpoints.load(path, SETTINGS).progress.images == 60
    assert list(path.parent.iterdir()) == [path]


def test_a_checkpoint_of_other_settings_is_refused_by_name(path):
    with pytest.raises(InputError, match=r"trained with lr=0.1, not 0.5\n  choose another --job_id"):
        checkpoints.load(path, replace(SETTINGS, lr=0.5))


def test_a_training_may_be_made_longer(path):
    assert checkpoints.load(path, replace(SETTINGS, n_epochs=99, patience=9)).arrays[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("length", [0, 3, 200])
def test_a_damaged_checkpoint_is_reported_and_not_taken_for_a_fresh_start(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="can't read the checkpoint"):
        checkpoints.load(path, SETTINGS)


def test_a_checkpoint_of_a_newer_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_VERSION", 0)
    with pytest.raises(InputError, match="another version"):
        checkpoints.load(path, SETTINGS)
