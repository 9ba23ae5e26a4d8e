"""The server's side of tracing: it hands orders to the tracing process, and stores what comes back."""

import logging
import multiprocessing
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from sqlalchemy.exc import OperationalError

from pathfinder_app.config import Config
from pathfinder_app.jobs.trace_worker import Cancel, Order, Prepare, Start, serve_traces
from pathfinder_app.names import TraceState
from pathfinder_app.project import Project
from pathfinder_app.storage.traces import TraceStore
from pathfinder_engine.core.errors import InputError
from probe_em.tree import Seed

MOST_ACTIVE = 32


class TraceService:
    """`on_change` is called with a trace's ID, from any thread, after each change to it."""

    def __init__(self, project: Project, config: Config, device: str, on_change: Callable[[int], None]) -> None:
        self.store = TraceStore(project.database)
        self.store.stop(TraceState.FAILED, "The server stopped before this trace finished.")
        self._arguments, self._on_change = (project.folder, config, device), on_change
        self._lock = threading.Lock()
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._closed = False

    def start(self, seed: Seed, training_free: bool, author: str) -> int:
        with self._lock:
            if self.store.count_active() >= MOST_ACTIVE:
                raise InputError(f"{MOST_ACTIVE} traces are running already; wait for one to end, or cancel it.")
            trace_id = self.store.add(seed.supervoxel, author)
            self._send(Start(trace_id, seed, training_free))
        self._on_change(trace_id)
        return trace_id

    def prepare(self, supervoxel: int | None) -> None:
        with self._lock:
            self._send(Prepare(supervoxel))

    def cancel(self, trace_id: int) -> None:
        with self._lock:
            if self._stop(TraceState.CANCELLED, "Cancelled.", trace_id):
                self._send(Cancel(trace_id))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._worker:
                self._worker[0].kill()

    def _stop(self, state: TraceState, message: str, trace_id: int | None = None) -> bool:
        for stopped in (ids := self.store.stop(state, message, trace_id)):
            self._on_change(stopped)
        return bool(ids)

    def _send(self, order: Order) -> None:
        if not self._worker:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            self._worker = context.Process(target=serve_traces, args=(theirs, *self._arguments), daemon=True), ours
            self._worker[0].start()
            theirs.close()
            threading.Thread(target=self._listen, args=self._worker, name="traces", daemon=True).start()
        with suppress(OSError):  # If the process has just died, `_listen` fails its traces.
            self._worker[1].send(order)

    def _listen(self, process: BaseProcess, pipe: Connection) -> None:
        try:
            while True:
                trace_id, reply = pipe.recv()
                if isinstance(reply, str):
                    self._stop(TraceState.FAILED, reply, trace_id)
                elif self.store.advance(trace_id, reply):
                    self._on_change(trace_id)
        except OperationalError as error:
            logging.getLogger(__name__).warning("Could not store a trace: %s", error.orig)
        except (EOFError, OSError):
            pass
        process.kill()
        with self._lock:
            self._worker = None
            if not self._closed:
                self._stop(TraceState.FAILED, "The tracing process stopped early; trace again to restart it.")
