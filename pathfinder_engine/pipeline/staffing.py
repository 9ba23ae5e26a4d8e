"""Who computes the blocks: processes on this machine, or the workers of a Dask scheduler.

Workers exchange everything through the project's folder. The process that directs them uses no GPU itself.
"""

import copyreg
import io
import json
import multiprocessing
import os
import pickle
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

import torch

from pathfinder_engine.core.crews import HERE, Crew
from pathfinder_engine.core.errors import InputError, first_line
from pathfinder_engine.core.processes import worker_pool
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.learning.device import CPU, choose_device, usable_cores, use_threads

MEMORY_FOR_EACH_WORKER = 2 * 10**9
GPU_RESOURCE = "GPU"
GPU_THREADS = 2
RETRIES = 3
CONNECT_TIMEOUT_S = 15


@dataclass(frozen=True)
class Staff:
    general: Crew = HERE
    networks: Crew = HERE
    device: torch.device = CPU  # That of the crew for networks.


@dataclass(frozen=True)
class Staffing:
    """What the user asked for."""

    device: str = "auto"
    workers: int | None = None
    workers_per_gpu: int = 1
    scheduler: str | None = None  # An address, or a scheduler file.

    @contextmanager
    def hired(self, folder: Path, progress: Progress) -> Iterator[Staff]:
        with ExitStack() as stack:
            yield self._on_dask(stack, folder, progress) if self.scheduler else self._on_this_machine(stack)

    def _on_this_machine(self, stack: ExitStack) -> Staff:
        import psutil

        device, general = choose_device(self.device), HERE
        workers = self.workers or max(min(usable_cores(), psutil.virtual_memory().total // MEMORY_FOR_EACH_WORKER), 1)
        if workers > 1:
            setup = partial(use_threads, max(usable_cores() // workers, 1))
            general = Crew(stack.enter_context(worker_pool(workers, setup)), lambda: workers)
        if device == CPU:
            return Staff(general, general)
        cards, unclaimed = visible_gpus() * self.workers_per_gpu, multiprocessing.get_context("spawn").SimpleQueue()
        for card in cards:
            unclaimed.put(card)
        pool = stack.enter_context(worker_pool(len(cards), partial(_claim_a_gpu, unclaimed)))
        return Staff(general, Crew(pool, lambda: len(cards), GPU_THREADS, partial(dumps_for, device)), device)

    def _on_dask(self, stack: ExitStack, folder: Path, progress: Progress) -> Staff:
        client = stack.enter_context(_connected(str(self.scheduler)))
        progress("Waiting for a Dask worker", 0, 1)
        client.wait_for_workers(1)
        progress("Waiting for a Dask worker", 1, 1)
        for worker, problem in client.run(_problem_with, folder, version("pathfinder-proofreader")).items():
            if problem:
                raise InputError(f"The Dask worker {worker} {problem}.")

        def gpus() -> int:
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            return sum(int(worker["resources"].get(GPU_RESOURCE, 0)) for worker in workers)

        executor = partial(client.get_executor, pure=False, retries=RETRIES)
        general = Crew(executor(), lambda: sum(client.nthreads().values()))
        if self.device == "cpu" or (self.device == "auto" and not gpus()):
            return Staff(general, general)
        if not gpus():
            raise InputError(f"CUDA was asked for, but no Dask worker was started with --resources {GPU_RESOURCE}=1.")
        on_gpus, device = executor(resources={GPU_RESOURCE: 1}), torch.device("cuda")
        return Staff(general, Crew(on_gpus, gpus, GPU_THREADS, partial(dumps_for, device)), device)


def dumps_for(device: torch.device, work: object) -> bytes:
    """Pickle some work so that every network in it loads on this device."""
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {torch.device: lambda _: (torch.device, (device.type,))}
    pickler.dump(work)
    return stream.getvalue()


def visible_gpus() -> list[str]:
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def _claim_a_gpu(unclaimed: "SimpleQueue[str]") -> None:
    """CUDA reads this when it is first used, which is later."""
    os.environ["CUDA_VISIBLE_DEVICES"] = unclaimed.get()
    use_threads(1)


@contextmanager
def _connected(scheduler: str) -> Iterator[Any]:
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError, FutureCancelledError
    from distributed.comm import CommClosedError

    try:
        client = Client(_address_of(scheduler), timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {first_line(error)}.") from error
    try:
        yield client
    except KilledWorker as error:
        raise InputError(
            "One block has killed several Dask workers, perhaps for lack of memory; give each 3 GB."
        ) from error
    except (CancelledError, FutureCancelledError, ClosedClientError, CommClosedError) as error:
        raise InputError("The Dask scheduler has gone away. Run the same command again to continue.") from error
    finally:
        client.close()


def _address_of(scheduler: str) -> str:
    """Dask would wait for ever on a bad scheduler file."""
    from distributed import Security

    try:
        address = str(json.loads(Path(scheduler).read_bytes())["address"]) if scheduler.endswith(".json") else scheduler
    except FileNotFoundError as error:
        raise InputError(f"The scheduler file {scheduler} does not exist.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{scheduler} is not a file that `dask scheduler --scheduler-file` wrote.") from error
    if address.startswith("tls://") and not Security().get_connection_args("client")["ssl_context"]:
        raise InputError(f"{address} needs a certificate; name it under distributed.comm.tls in Dask's configuration.")
    return address


def _problem_with(folder: Path, release: str) -> str | None:
    """Runs on a worker."""
    if (own := version("pathfinder-proofreader")) != release:
        return f"has Pathfinder {own}, and this is {release}"
    return (
        None
        if os.access(folder, os.W_OK)
        else f"cannot write to {folder}; every machine needs the project at that path"
    )
