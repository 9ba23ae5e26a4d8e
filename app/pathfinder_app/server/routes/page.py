"""Our page, and Neuroglancer's client for the frame inside it."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from pathfinder_app.resources import STATIC

# The client only starts under a path with /v/<name>/ in it.
VIEWER_PATH = "/viewer/v/app"
_CLIENT = Path(str(distribution("neuroglancer").locate_file("neuroglancer/static/client")))
_BEFORE_CLIENT = '<script src="../../../static/viewer/host.js"></script>'
_AFTER_CLIENT = '<link rel="stylesheet" href="../../../static/viewer/theme.css">'


class _Revalidated(StaticFiles):
    """Browsers must ask before reusing a file, so that an upgrade never mixes old and new modules."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def _html(text: str, policy: str) -> HTMLResponse:
    return HTMLResponse(text, headers={"Cache-Control": "no-store", "Content-Security-Policy": policy})


def add_page(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        return _html((STATIC / "index.html").read_text("utf-8"), "default-src 'self'; frame-ancestors 'none'")

    @app.get(f"{VIEWER_PATH}/", include_in_schema=False)
    def viewer() -> HTMLResponse:
        text = (_CLIENT / "index.html").read_text("utf-8")
        text = text.replace("<head>", f"<head>{_BEFORE_CLIENT}").replace("</head>", f"{_AFTER_CLIENT}</head>")
        return _html(text, "frame-ancestors 'self'")

    app.mount(VIEWER_PATH, StaticFiles(directory=_CLIENT))
    app.mount("/static", _Revalidated(directory=STATIC))
