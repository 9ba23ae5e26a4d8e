"""Binds the port and runs the server on it."""

import gc
import mimetypes
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import uvicorn

from pathfinder_app.config import Config
from pathfinder_app.project import Project
from pathfinder_app.server.access import owner_token
from pathfinder_app.server.app import create_app
from pathfinder_engine.core.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """Bind before any slow work, so that a port in use is reported at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise InputError(f"Cannot listen on {host} port {port}: {reason}; choose another --port.") from error
    # Connections inherit this. Without it, each small reply waits 40 ms for the browser's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(
    project: Project,
    config: Config,
    device: str,
    listener: socket.socket,
    say: Callable[[str], None],
    open_browser: bool,
) -> None:
    # The Windows registry may map .js to text/plain, which browsers refuse for modules.
    mimetypes.add_type("text/javascript", ".js")
    token = owner_token(project)
    app = create_app(project, config, device, token)
    # The log and the proposals are millions of objects, which the collector would stop every request to walk.
    gc.freeze()
    # A decision would otherwise wait 5 ms for the interpreter's lock at each of its turns behind a long preview.
    sys.setswitchinterval(0.0005)
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    link = f"http://{host}:{port}/?token={quote(token, safe='')}"
    say(f"Serving {project.name}. Open this link, and keep it private:\n\n    {link}\n\nPress Ctrl+C to stop.")
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
    # The access log would hold the token.
    settings = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=3, ws_max_size=2**16
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener])
