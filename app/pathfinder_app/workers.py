"""Runs work on voxels in other processes: its libraries hold the interpreter's lock, which would stall a server."""

import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol, TypeVar

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.processes import serve_parent, stop_pool

# One can answer a click while the other makes a large mesh.
WORKERS = 2

Result = TypeVar("Result")


class Runner(Protocol):
    def __call__(self, function: Callable[..., Result], /, *arguments: Any) -> Result: ...


def run_here(function: Callable[..., Result], /, *arguments: Any) -> Result:
    return function(*arguments)


class Workers:
    """A `Runner`. Its processes start when they are first needed, and again after one has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def __call__(self, function: Callable[..., Result], /, *arguments: Any) -> Result:
        with self._lock:
            context = multiprocessing.get_context("spawn")
            pool = self._pool = self._pool or ProcessPoolExecutor(WORKERS, context, serve_parent)
        try:
            return pool.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            self._pool = None
            raise InputError("A worker process died, perhaps for lack of memory; try again.") from error

    def close(self) -> None:
        if self._pool:
            stop_pool(self._pool)
