"""The process that traces for a server. It keeps the models loaded, and its traces take turns tip by tip."""

import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from pathfinder_app.config import Config
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.trace_review import DecisionsOn
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.precedence import precedence
from pathfinder_engine.core.processes import serve_parent
from probe_em.tree import Seed, Step

if TYPE_CHECKING:
    from pathfinder_app.jobs.tracer_loading import Tracers


@dataclass(frozen=True)
class Start:
    trace_id: int
    seed: Seed
    training_free: bool


@dataclass(frozen=True)
class Cancel:
    trace_id: int


@dataclass(frozen=True)
class Prepare:
    """Load the models, and get a supervoxel that may be traced ready."""

    supervoxel: int | None


Order = Start | Cancel | Prepare


@dataclass
class _Turn:
    steps: Iterator[Step]
    spent_s: float = 0.0


def serve_traces(pipe: Connection, folder: Path, config: Config, device: str) -> None:
    """Sends `(trace_id, step)`, or in place of a step a sentence that says what went wrong."""
    serve_parent()
    from pathfinder_app.jobs.tracer_loading import Tracers  # The server itself needs no torch.

    project = Project(folder)
    tracers, ledger, lock = Tracers(config, device), Ledger.of(project), precedence(project.dataset.cache)
    turns: dict[int, _Turn] = {}
    while True:
        if turns and not pipe.poll():
            ledger.catch_up(project)
            _take_turn(turns, pipe)
            continue
        if not turns:
            lock.release(force=True)
        match pipe.recv():
            case Start() as order:
                lock.acquire()
                turns[order.trace_id] = _Turn(_steps(order, tracers, ledger, project.dataset))
            case Cancel(trace_id):
                turns.pop(trace_id, None)
            case Prepare(supervoxel) if not turns and not pipe.poll():
                ledger.catch_up(project)
                with suppress(InputError):  # A trace will say what is wrong.
                    tracers.prepare(ledger.dataset(project.dataset), supervoxel)


def _steps(order: Start, tracers: "Tracers", ledger: Ledger, base: Dataset) -> Iterator[Step]:
    tracer = tracers.get(dataset := ledger.dataset(base), order.training_free)
    yield Step()
    yield from tracer.trace(order.seed, DecisionsOn(dataset, ledger))


def _take_turn(turns: dict[int, _Turn], pipe: Connection) -> None:
    """The trace that has had least time goes next, so a new one answers at once."""
    trace_id, started = min(turns, key=lambda it: turns[it].spent_s), time.monotonic()
    reply: Step | str
    try:
        reply = next(turns[trace_id].steps)
    except InputError as error:
        reply = str(error)
    except Exception as error:
        traceback.print_exc()
        reply = f"The trace failed with {type(error).__name__}; the server's log has the details."
    turns[trace_id].spent_s += time.monotonic() - started
    if isinstance(reply, str) or reply.ending:
        del turns[trace_id]
    pipe.send((trace_id, reply))
