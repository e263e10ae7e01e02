"""There is no GPU where the tests run, so a mock stands in for `tf.config`."""

from unittest import mock

import pytest

from trainer.devices import claim_gpu


@pytest.mark.parametrize(("visible", "local_rank", "claimed"), [("abcd", 2, "c"), ("a", 3, "a")])
def test_a_rank_takes_the_gpu_of_its_local_rank_with_memory_growth(visible, local_rank, claimed):
    config = mock.Mock(**{"list_physical_devices.return_value": list(visible)})
    claim_gpu(config, local_rank)
    config.set_visible_devices.assert_called_once_with(claimed, "GPU")
    config.experimental.set_memory_growth.assert_called_once_with(claimed, True)
