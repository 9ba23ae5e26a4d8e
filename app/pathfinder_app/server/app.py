"""Assembles the FastAPI application for one project."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, WebSocket

from pathfinder_app.config import Config
from pathfinder_app.project import Project
from pathfinder_app.server.access import RequireAccount
from pathfinder_app.server.failures import EXPLAINED, explain
from pathfinder_app.server.routes import accounts, data, edits, jobs, neurons, previews, queues, team, traces
from pathfinder_app.server.routes.page import add_page
from pathfinder_app.server.services import Services

RUN_POLL_S = 2
MOST_BODY_BYTES = 2**21


def create_app(project: Project, config: Config, device: str, token: str) -> FastAPI:
    services = Services(project, config, device, token)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(_watch_project(services))
        yield
        watcher.cancel()
        services.close()

    # FastAPI's documentation pages load their scripts from a CDN.
    app = FastAPI(
        title="Pathfinder",
        version=version("pathfinder-proofreader"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        max_body_size=MOST_BODY_BYTES,
    )
    app.state.services, app.state.doorman = services, accounts.Doorman()
    app.add_middleware(RequireAccount, gate=services.gate)
    for problem in EXPLAINED:
        app.add_exception_handler(problem, explain)
    for routes in (data, queues, edits, neurons, previews, traces, accounts, team, jobs):
        app.include_router(routes.router)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Needs no token."""
        return {"status": "ok"}

    @app.websocket("/api/events")
    async def events(socket: WebSocket) -> None:
        await services.events.stream(socket, lambda: services.gate.identify(socket) is not None)

    add_page(app)
    return app


async def _watch_project(services: Services) -> None:
    """Run the server's periodic tasks. One that fails is tried again, and does not stop the others."""
    last_errors: dict[str, str] = {}
    while True:
        await asyncio.sleep(RUN_POLL_S)
        tasks = {
            "update the assignments": services.follow_accounts,
            "look for new proposals": services.follow_project,
            "prune the cache": services.prune_cache,
        }
        for description, task in tasks.items():
            try:
                await asyncio.to_thread(task)
                last_errors.pop(description, None)
            except Exception as error:
                if last_errors.get(description) != repr(error):  # A lasting error would fill the log.
                    logging.getLogger(__name__).exception("Could not %s; retrying every %s s", description, RUN_POLL_S)
                last_errors[description] = repr(error)
