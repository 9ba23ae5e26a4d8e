import multiprocessing
import os

import numpy as np
import torch

from pathfinder_engine.learning import loading
from pathfinder_engine.learning.device import CPU


def test_mapped_results_do_not_depend_on_the_worker_count():
    def map_items(worker_count):
        results = loading.map_in_workers(
            lambda item, rng: (item, rng.random(), os.getpid()), "abcde", np.random.default_rng(1), worker_count
        )
        return list(zip(*results, strict=True))

    items, values, process_ids = map_items(2)
    assert items == tuple("abcde") and len(set(values)) == 5
    assert len(set(process_ids) - {os.getpid()}) == 2
    assert map_items(0) == [items, values, (os.getpid(),) * 5]


def test_batches_do_not_depend_on_the_worker_count_and_workers_exit(monkeypatch):
    def load_batches(worker_count):
        monkeypatch.setattr(loading, "get_worker_count", lambda _: worker_count)
        loader = loading.BatchLoader(lambda rng: [rng.random((2, 3)), rng.integers(9, size=5)], CPU)
        return [loader.load_batch(size, np.random.default_rng(step)) for step, size in enumerate((4, 4, 4, 2))]

    children = set(multiprocessing.active_children())
    batches = load_batches(2)
    assert set(multiprocessing.active_children()) <= children
    assert [tuple(images.shape) for images, _ in batches] == [(4, 2, 3)] * 3 + [(2, 2, 3)]
    assert not torch.equal(batches[0][0], batches[1][0])
    for batch, expected in zip(batches, load_batches(0), strict=True):
        assert all(map(torch.equal, batch, expected))
