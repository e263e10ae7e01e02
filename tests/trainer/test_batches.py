import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from trainer.batches import training_steps, validation_steps

SIZES = st.integers(1, 100), st.integers(1, 9), st.integers(1, 5)


@settings(max_examples=50)
@given(*SIZES)
def test_ranks_take_equally_many_steps_and_share_out_what_one_process_would_take(count, batch, ranks):
    together = np.hstack([training_steps(count, batch, rank, ranks, 0, 0) for rank in range(ranks)])
    assert np.array_equal(together, training_steps(count, batch * ranks, 0, 1, 0, 0))
    assert sorted(together.ravel()[:count]) == list(range(count))
    assert together.size < count + batch * ranks


@settings(max_examples=50)
@given(*SIZES)
def test_validation_sees_each_example_exactly_once(count, batch, ranks):
    steps = [step for rank in range(ranks) for step in validation_steps(count, batch, rank, ranks)]
    assert sorted(np.concatenate(steps)) == list(range(count))
    assert all(1 <= len(step) <= batch for step in steps)


def test_each_epoch_and_seed_has_its_own_order():
    orders = {training_steps(50, 5, 0, 1, seed, epoch).tobytes() for seed in (0, 1) for epoch in (0, 1)}
    assert len(orders) == 4
