"""Decide which examples each rank sees in each step, and read them ahead of it."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Batch = tuple[NDArray[Any], NDArray[Any]]

_BATCHES_AHEAD = 4


class Examples(Protocol):
    def __len__(self) -> int: ...

    def load(self, indices: Indices) -> Batch:
        """The inputs and the targets. Called from several threads at once."""
        ...


def training_steps(count: int, batch_size: int, rank: int, ranks: int, seed: int, epoch: int) -> Indices:
    """One row of indices for each step of this rank in this epoch.

    Together the ranks take what one process would with their summed batch. The last step is filled up from
    the first, so that all ranks take equally many steps and no example is left out.
    """
    order = np.random.default_rng([seed, epoch]).permutation(count)
    steps = -(-count // (batch_size * ranks))
    return np.resize(order, (steps, ranks, batch_size))[:, rank]


def validation_steps(count: int, batch_size: int, rank: int, ranks: int) -> list[Indices]:
    """This rank's batches, such that the ranks together see each example exactly once."""
    share = np.arange(rank, count, ranks)
    return [share[start : start + batch_size] for start in range(0, len(share), batch_size)]


def read_ahead(examples: Examples, steps: Iterable[Indices]) -> Iterator[Batch]:
    with ThreadPoolExecutor(_BATCHES_AHEAD) as pool:
        coming: deque[Future[Batch]] = deque()
        for indices in steps:
            coming.append(pool.submit(examples.load, indices))
            if len(coming) > _BATCHES_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
