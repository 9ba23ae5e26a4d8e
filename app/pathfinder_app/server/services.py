"""What the routes share while one project is served."""

import logging
import threading
import time
from collections.abc import AsyncIterator
from functools import lru_cache, partial
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from pathfinder_app.config import Config
from pathfinder_app.jobs.cleanup import prune_previews
from pathfinder_app.jobs.job_service import JobService
from pathfinder_app.jobs.trace_service import TraceService
from pathfinder_app.names import OWNER, Role
from pathfinder_app.project import Project
from pathfinder_app.review.desk import Desk
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.nearby import Nearby
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.server.access import Gate
from pathfinder_app.server.events import Events
from pathfinder_app.server.sources import NeuronMeshes, Overlays
from pathfinder_app.storage.accounts import Accounts
from pathfinder_app.storage.edits import Edit
from pathfinder_app.storage.versions import Versions
from pathfinder_app.workers import Workers
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.files import mark_used
from pathfinder_engine.core.meshes import Meshes
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.surgery.seeding import proposed_seeds

# Suspects are brought up to date in turns of so many neurons, and never during a request.
SETTLING_TURN, SETTLING_PAUSE_S = 50, 0.02
SETTLING_SHARE, LONGEST_REST_S = 0.05, 5.0
VERSIONS_KEPT_OPEN = 2


class Services:
    def __init__(self, project: Project, config: Config, device: str, token: str) -> None:
        self.project, self.config, self._device = project, config, device
        self.events, self.workers, self.gate = Events(), Workers(), Gate(Accounts(project.database), token)
        self.versions = Versions(project.database)
        self.jobs = JobService(project, config, device, partial(self.events.publish, {"type": "jobs"}))
        self.requests_under_way, self._closed = 0, threading.Event()
        self._open()
        threading.Thread(target=self._settle_suspects, name="suspects", daemon=True).start()

    def _open(self) -> None:
        """Everything that depends on the supervoxels."""
        project, config, base = self.project, self.config, self.project.dataset
        self.meshes, self.overlays = NeuronMeshes(base, config.meshes, self.workers), Overlays(base)
        self.nearby = Nearby(base)
        self.traces = TraceService(project, config, self._device, self._announce_trace)
        self.proposed_seeds = lru_cache(256)(partial(self.workers, proposed_seeds))
        self._ledger_at = lru_cache(VERSIONS_KEPT_OPEN)(partial(Ledger.of, project))
        self.workbench = Workbench(project, config, self.workers, self._announce_edit)
        self.desk = Desk(self.workbench)

    def state_at(self, version: str | None) -> tuple[Ledger, Dataset]:
        """Today's, or a named version's. Call this without the lock."""
        ledger = self.workbench.ledger if version is None else self._ledger_at(self.versions.named(version).revision)
        return ledger, self.workbench.dataset if version is None else ledger.dataset(self.project.dataset)

    def follow_project(self) -> None:
        """Take up what other processes have stored."""
        if not self.workbench.dataset.manifest.supervoxels:
            self.project.reload()
            if self.project.manifest.supervoxels:
                self.traces.close()
                self._open()
                self.events.publish({"type": "segmented"})
        elif self.workbench.take_new_proposals():
            self.events.publish({"type": "proposals"})

    def follow_accounts(self) -> None:
        """Items must not stay reserved for someone who can no longer answer them."""
        if assignments := self.desk.assignments.all():
            able = {OWNER, *(it.name for it in self.gate.accounts.all() if it.role.allows(Role.PROOFREADER))}
            with self.workbench.lock:
                for assignment in self.desk.assignments.all():
                    if assignment in assignments and assignment.name not in able:
                        self.desk.assignments.remove(assignment.id)
                        self.events.publish({"type": "team"})

    def prune_cache(self) -> None:
        """Remove old split previews, and keep a precompute from removing the geometry that this server reads."""
        dataset = self.project.dataset
        if dataset.manifest.supervoxels:
            for geometry in (Meshes(dataset, self.config.meshes), Skeletons(dataset, self.config.skeletons)):
                mark_used(geometry.store.folder)
        prune_previews(dataset)

    def _settle_suspects(self) -> None:
        """While people edit, this takes a small share of the time: their neurons would soon be stale again."""
        rest_s, revision = 0.0, 0
        while not self._closed.wait(SETTLING_PAUSE_S + rest_s):
            started = time.perf_counter()
            try:
                self.workbench.suspects.settle(SETTLING_TURN, lambda: not self.requests_under_way)
            except Exception:
                if not self._closed.is_set():
                    logging.getLogger(__name__).exception("Could not find a neuron's endings")
            earlier, revision = revision, self.workbench.ledger.revision
            rest_s = min((time.perf_counter() - started) / SETTLING_SHARE, LONGEST_REST_S) if revision != earlier else 0

    def _announce_edit(self, edit: Edit) -> None:
        self.events.publish({"type": "edit", "revision": edit.id, "action": edit.action, "author": edit.author})

    def _announce_trace(self, trace_id: int) -> None:
        self.events.publish({"type": "trace", "trace_id": trace_id})

    def close(self) -> None:
        self._closed.set()
        for service in (self.traces, self.jobs, self.workers):
            service.close()


async def _services(connection: HTTPConnection) -> AsyncIterator[Services]:
    services: Services = connection.app.state.services
    services.requests_under_way += 1
    try:
        yield services
    finally:
        services.requests_under_way -= 1


Shared = Annotated[Services, Depends(_services)]
