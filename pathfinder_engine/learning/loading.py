"""Prepares training data in forked worker processes, so that a GPU does not wait for one CPU core.

Workers inherit the training volumes and run NumPy and CPU tensor code only. With a worker count of 0 the same
functions run in the calling process.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from pathfinder_engine.learning.device import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def get_worker_count(device: torch.device) -> int:
    """Return the number of loader processes. A CPU needs its cores for the network, and only Linux forks safely."""
    return usable_cores() - 1 if device.type == "cuda" and sys.platform == "linux" else 0


class _FunctionDataset(Dataset[Any]):
    def __init__(self, function: Callable[[int], Any]) -> None:
        self._function = function

    def __getitem__(self, index: int) -> Any:
        return self._function(index)


def _iterate_results(
    function: Callable[[int], Result], indices: Any, worker_count: int, pin_memory: bool = False
) -> Iterator[Result]:
    if not worker_count:
        return map(function, indices)
    loader = DataLoader(
        _FunctionDataset(function),
        batch_size=None,
        sampler=indices,
        num_workers=worker_count,
        collate_fn=lambda result: result,
        pin_memory=pin_memory,
        multiprocessing_context="fork",
    )
    return iter(loader)


def map_in_workers(
    function: Callable[[Item, np.random.Generator], Result],
    items: Sequence[Item],
    rng: np.random.Generator,
    worker_count: int,
) -> Iterator[Result]:
    """Apply `function` to each item with a generator of its own. Results do not depend on `worker_count`."""
    generators = rng.spawn(len(items))
    return _iterate_results(lambda index: function(items[index], generators[index]), range(len(items)), worker_count)


class BatchLoader:
    """Stacks random examples into batches on `device`. `sample_example` returns one array for each input or target."""

    def __init__(
        self, sample_example: Callable[[np.random.Generator], Sequence[np.ndarray]], device: torch.device
    ) -> None:
        self._sample_example, self._device = sample_example, device
        self._batch_size = 0
        self._batches: Iterator[list[torch.Tensor]] = iter(())

    def load_batch(self, batch_size: int, rng: np.random.Generator) -> list[torch.Tensor]:
        """Return the next batch. `rng` seeds the sequence at the first call, and again if `batch_size` changes."""
        if batch_size != self._batch_size:
            self._batch_size, self._batches = batch_size, self._start_batches(batch_size, int(rng.integers(2**63)))
        return [column.to(self._device, non_blocking=True) for column in next(self._batches)]

    def _start_batches(self, batch_size: int, seed: int) -> Iterator[list[torch.Tensor]]:
        sample_example = self._sample_example  # A reference to `self` would keep the workers alive in a cycle.

        def sample_batch(index: int) -> list[torch.Tensor]:
            rng = np.random.default_rng((seed, index))
            examples = [sample_example(rng) for _ in range(batch_size)]
            return [torch.from_numpy(np.stack(column)) for column in zip(*examples, strict=True)]

        is_cuda = self._device.type == "cuda"
        return _iterate_results(sample_batch, count(), get_worker_count(self._device), pin_memory=is_cuda)
