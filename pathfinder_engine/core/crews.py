"""A crew does a piece of work for each of many items: here, in other processes, or on other machines."""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pathfinder_engine.core.memory import release_freed_memory

Item = TypeVar("Item")

QUEUED_FOR_EACH_WORKER = 4
ITEMS_FOR_EACH_THREAD = 3


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    waiting = iter(items)
    return iter(lambda: list(itertools.islice(waiting, size)), [])


@dataclass
class OddJobs:
    """Work that nothing waits for. It goes to the workers that fall idle towards the end of each stage."""

    waiting: Iterator[Future[Any]] = field(default_factory=lambda: iter(()))  # Taking one starts it.
    running: list[Future[Any]] = field(default_factory=list)

    def occupy(self, workers: int) -> None:
        self.running = [job for job in self.running if not job.done()]
        self.running += itertools.islice(self.waiting, max(workers - len(self.running), 0))


@dataclass(frozen=True)
class Crew:
    executor: Executor | None = None
    size: Callable[[], int] = lambda: 1  # How many workers it has now.
    threads: int = 1  # In each worker. With two, one item is read and stored while the other is on the GPU.
    dumps: Callable[[object], bytes] = pickle.dumps
    odd_jobs: OddJobs = field(default_factory=OddJobs)

    def run(self, work: Callable[[Item], Any], items: Iterable[Item], count: int) -> Iterator[Any]:
        """The results, in any order. Only a few tasks wait for each worker, however large the `count` of items."""
        if self.executor is None:
            yield from map(work, items)
            return
        release_freed_memory()
        # As bytes, the work means nothing to a scheduler, which then needs neither the project nor PyTorch.
        pickled, workers = self.dumps(work), max(self.size(), 1)
        each = min(-(-count // workers), self.threads * ITEMS_FOR_EACH_THREAD) if self.threads > 1 else 1
        tasks = (self.executor.submit(do, pickled, part, self.threads) for part in batched(items, each))
        pending: set[Future[list[Any]]] = set()
        while pending := pending | set(
            itertools.islice(tasks, max(QUEUED_FOR_EACH_WORKER * workers - len(pending), 0))
        ):
            self.odd_jobs.occupy(workers - len(pending))
            finished, pending = wait(pending, return_when=FIRST_COMPLETED)
            for task in finished:
                yield from task.result()
            workers = max(self.size(), 1)

    @contextmanager
    def when_idle(self, work: Callable[[Item], Any], items: Iterable[Item]) -> Iterator[None]:
        """Do what fits in. The caller must see to the items that are left afterwards, or that failed."""
        if self.executor:
            pickled = self.dumps(work)
            self.odd_jobs.waiting = (self.executor.submit(do, pickled, [item], 1) for item in items)
        try:
            yield
        finally:
            self.odd_jobs.waiting = iter(())
        wait(self.odd_jobs.running)


HERE = Crew()


def do(pickled_work: bytes, items: list[Any], threads: int) -> list[Any]:
    work = pickle.loads(pickled_work)
    with ThreadPoolExecutor(threads) as pool:
        results = list(pool.map(work, items)) if threads > 1 else [work(item) for item in items]
    release_freed_memory()
    return results
