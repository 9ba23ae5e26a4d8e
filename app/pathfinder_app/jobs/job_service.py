"""Starts, follows and cancels the jobs of a server, one at a time. People name files only inside the project."""

import itertools
import logging
import multiprocessing
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from sqlalchemy.exc import DatabaseError

from pathfinder_app.api.team import Job, now
from pathfinder_app.config import Config
from pathfinder_app.exports.export import EXPORTS_FOLDER
from pathfinder_app.jobs.cleanup import remove_killed_exports
from pathfinder_app.jobs.job_worker import Task, run_job
from pathfinder_app.names import JobState
from pathfinder_app.project import MODELS_FOLDER, Project
from pathfinder_app.storage import tables
from pathfinder_app.storage.records import Records
from pathfinder_engine.core.errors import ConflictError, NotFoundError

TRAINING_FOLDER = "training"
STORE_RETRY_DELAY_S = 1


class JobService:
    def __init__(self, project: Project, config: Config, device: str, on_change: Callable[[], None]) -> None:
        self.store = Records(project.database, tables.jobs, Job)
        self._folder, self._arguments, self._on_change = project.folder, (project.folder, config, device), on_change
        self._project, self._lock = project, threading.Lock()
        self._process: BaseProcess | None = None
        for job in self.store.all():
            self._end(job.id, JobState.FAILED, "The server stopped before this job finished; start it again.")
        remove_killed_exports(project)

    def models(self) -> dict[str, Path]:
        return {path.parent.name: path.parent for path in sorted(self._folder.glob(f"{MODELS_FOLDER}/*/*.safetensors"))}

    def volumes(self) -> dict[str, Path]:
        return {path.name: path for path in sorted(self._folder.glob(f"{TRAINING_FOLDER}/*.h5"))}

    def exports(self) -> dict[str, Path]:
        return {path.name: path for path in sorted(self._folder.glob(f"{EXPORTS_FOLDER}/*.zip"), reverse=True)}

    def start(self, title: str, task: Task, author: str) -> Job:
        with self._lock:
            if any(job.state is JobState.RUNNING for job in self.store.all()):
                raise ConflictError("A job is running already; wait for it, or cancel it.")
            (job,) = self.store.add([Job(title, author, now(), JobState.RUNNING, "Starting", 0)])
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=run_job, args=(theirs, task, *self._arguments))
            try:
                process.start()
            except OSError as error:
                self._end(job.id, JobState.FAILED, f"The job's process could not be started: {error.strerror}.")
                raise
            self._process = process
            theirs.close()
        threading.Thread(target=self._listen, args=(job.id, process, ours), name="job", daemon=True).start()
        self._on_change()
        return job

    def cancel(self, job_id: int) -> Job:
        with self._lock:
            if self._end(job_id, JobState.CANCELLED, "Cancelled."):
                self.close()
        return self.store.get(job_id)

    def close(self) -> None:
        if self._process:
            self._process.kill()

    def _listen(self, job_id: int, process: BaseProcess, pipe: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                text, outcome = pipe.recv()
                if isinstance(outcome, bool):
                    self._store_outcome(job_id, JobState.DONE if outcome else JobState.FAILED, text)
                else:
                    with self._lock, suppress(DatabaseError):  # The next report replaces a lost one.
                        self._change(job_id, JobState.RUNNING, text, outcome)
        process.join()
        remove_killed_exports(self._project)  # First, because they may have filled the disk.
        self._store_outcome(job_id, JobState.FAILED, "The job's process died, perhaps for lack of memory.")

    def _store_outcome(self, job_id: int, state: JobState, message: str) -> None:
        """End a running job, retrying while the database fails: no other job can start until this one has ended."""
        for attempt in itertools.count():
            try:
                with self._lock:
                    self._end(job_id, state, message)
                return
            except DatabaseError:
                if not attempt:
                    logging.getLogger(__name__).exception("Could not store the outcome of job %s; retrying", job_id)
                time.sleep(STORE_RETRY_DELAY_S)

    def _end(self, job_id: int, state: JobState, message: str) -> bool:
        return self._change(job_id, state, message, 1 if state is JobState.DONE else self.store.get(job_id).share)

    def _change(self, job_id: int, state: JobState, message: str, share: float) -> bool:
        if is_running := (job := self.store.get(job_id)).state is JobState.RUNNING:
            self.store.update(replace(job, state=state, message=message, share=share))
            self._on_change()
        return is_running


def chosen(name: str, known: dict[str, Path], what: str) -> Path:
    if name not in known:
        raise NotFoundError(f"The project has no {what} named {name[:80]!r}.")
    return known[name]
