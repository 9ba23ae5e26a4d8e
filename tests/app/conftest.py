import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import uvicorn
from fastapi.testclient import TestClient

from pathfinder_app.client import Client
from pathfinder_app.server.app import create_app
from pathfinder_app.server.listening import listen
from tests.support import PASSWORD, TOKEN


@pytest.fixture
def client_of(config):
    with ExitStack() as stack:

        def connect(project, settings=config):
            app = create_app(project, settings, "cpu", TOKEN)
            return stack.enter_context(TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"}))

        yield connect


@pytest.fixture
def client(client_of, project):
    return client_of(project)


@pytest.fixture
def lab(config, bars):
    """The bars, served from this process, and the owner's Python client. `lab.hire` gives a new account's."""
    settings = uvicorn.Config(create_app(bars, config, "cpu", TOKEN), log_level="warning")
    with listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        owner = Client(f"{url}/?token={TOKEN}")

        def hire(name, role="proofreader"):
            owner.add_account(name, PASSWORD, role)
            return Client(url, name=name, password=PASSWORD)

        yield SimpleNamespace(owner=owner, hire=hire, url=url, services=settings.app.state.services, app=settings.app)
        server.should_exit = True
        thread.join()
