"""Worker processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from tqdm import tqdm

from pathfinder_engine.core.errors import InputError

MAX_WINDOWS_WORKERS = 61  # ProcessPoolExecutor refuses more there.


def serve_parent(setup: Callable[[], None] | None = None) -> None:
    """Set up a worker process: it leaves Ctrl-C to its parent and never outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # kimimaro's hidden progress bars would otherwise make a semaphore, which a killed worker leaks.
    tqdm.set_lock(threading.RLock())
    if setup:
        setup()
    parent = multiprocessing.parent_process()

    def exit_with_parent() -> None:
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def worker_pool(workers: int, setup: Callable[[], None]) -> Iterator[Executor]:
    """Processes that each call `setup` first. Leaving the block stops them at once."""
    if sys.platform == "win32":
        workers = min(workers, MAX_WINDOWS_WORKERS)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), serve_parent, (setup,))
    try:
        # Workers inherit this, so that Ctrl-C does not reach one that is still starting.
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for _ in range(workers):
                pool.submit(int)
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
        yield pool
    except BrokenProcessPool as error:
        raise InputError(
            "A worker process died, perhaps for lack of memory; run again with fewer --workers."
        ) from error
    finally:
        stop_pool(pool)


def stop_pool(pool: ProcessPoolExecutor) -> None:
    """Kill the workers without waiting for their tiles, which are either whole or absent."""
    for process in list(pool._processes.values()):
        process.kill()
    pool.shutdown(cancel_futures=True)
