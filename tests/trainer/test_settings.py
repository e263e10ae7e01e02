import pytest

from trainer.settings import UnetSettings


def rates(epochs, ranks=1, **changes):
    return [UnetSettings(**changes).rate(round(10 * epoch), 10, ranks) for epoch in epochs]


def test_the_unet_defaults_to_320x240_with_14_classes_and_30_images_a_rank():
    default = UnetSettings()
    assert (default.width, default.height, default.n_classes, default.batch_size) == (320, 240, 14, 30)


def test_the_rate_falls_by_a_tenth_every_three_epochs():
    assert rates([0, 2.9, 3, 6], ranks=8) == pytest.approx([0.1, 0.1, 0.09, 0.081])


def test_the_cosine_rate_falls_to_nothing_at_the_end():
    assert rates([0, 5, 10], lr_schedule="cosine", n_epochs=10) == pytest.approx([0.1, 0.05, 0])


def test_a_scaled_rate_rises_to_a_multiple_of_the_ranks():
    assert rates([0, 1, 2, 2.9], ranks=5, scale_lr=True, warmup_epochs=2) == pytest.approx([0.1, 0.3, 0.5, 0.5])
    assert rates([0], ranks=5, scale_lr=True, warmup_epochs=0) == pytest.approx([0.5])
