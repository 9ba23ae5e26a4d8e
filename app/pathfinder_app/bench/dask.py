"""A precompute on a Dask scheduler with two workers of one core each, and with one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import LocalCluster

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.setting import Setting


@contextmanager
def loopback_cluster(workers: int) -> Iterator[Any]:
    """Each worker is a process, which a nanny starts again if it dies."""
    before = dict(os.environ)
    try:
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "env": {"OMP_NUM_THREADS": "1"}}
        with LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster:
            yield cluster
    finally:  # A nanny sets thread counts in this process, where they would slow whatever is timed next.
        os.environ.clear()
        os.environ.update(before)


def measure(setting: Setting) -> list[Figure]:
    seconds = []
    for workers in (1, 2):
        with loopback_cluster(workers) as cluster:
            seconds.append(setting.precompute(setting.fresh(), "--scheduler", cluster.scheduler_address)[1].seconds)
    return [
        Figure("Two Dask workers", seconds[1], "s", baseline=seconds[0], baseline_name="one"),
        Figure("Two Dask workers against one", seconds[0] / seconds[1], "x", at_least=1.7),
    ]
