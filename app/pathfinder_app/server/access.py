"""Who is asking. Every request but the health check and the sign-in needs a token, as a bearer header or a cookie."""

import hashlib
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from pathfinder_app.api.team import Account
from pathfinder_app.names import OWNER, Role
from pathfinder_app.project import TOKEN_FILE, Project
from pathfinder_app.resources import STATIC
from pathfinder_app.server.failures import EXPLAINED, explain
from pathfinder_app.storage.accounts import SIGN_IN_LIFE, Accounts
from pathfinder_app.storage.permissions import PRIVATE_MODE
from pathfinder_engine.core.errors import ForbiddenError

OPEN_PATHS = ("/healthz", "/login")
REMEMBERED_S = 1.0  # So soon does a change that `pathfinder users` has made take effect.
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


def owner_token(project: Project) -> str:
    """`PATHFINDER_TOKEN`, or a random one that the project keeps so that open tabs survive a restart."""
    if token := os.environ.get("PATHFINDER_TOKEN", "").strip():
        return token
    path = project.folder / TOKEN_FILE
    path.touch(mode=PRIVATE_MODE)
    if not path.read_text().strip():
        path.write_text(secrets.token_urlsafe(24))
    return path.read_text().strip()


class Gate:
    """Turns tokens into accounts. The server's own token is the owner's, who is a lead."""

    def __init__(self, accounts: Accounts, token: str) -> None:
        self.accounts, self.token = accounts, token
        # Browsers send a cookie to every port of a host, so the owner's is derived from the token and named apart.
        derived = hashlib.sha512(f"cookie:{token}".encode()).hexdigest()
        self.cookie_name, self.owner_cookie = f"pathfinder-{derived[:8]}", derived[64:]
        self._known: dict[str, tuple[Account, float]] = {}

    def token_of(self, connection: HTTPConnection) -> str:
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        return bearer.strip() if scheme.lower() == "bearer" else connection.cookies.get(self.cookie_name, "")

    def identify(self, connection: HTTPConnection) -> Account | None:
        token = self.token_of(connection)
        if _matches(token, self.token) or _matches(token, self.owner_cookie):
            return Account(OWNER, Role.LEAD)
        if (known := self._known.get(token)) and known[1] > time.monotonic():
            return known[0]
        if account := self.accounts.holder_of(token):
            self._known[token] = account, time.monotonic() + REMEMBERED_S
        return account

    def forget(self) -> None:
        """After any change to an account."""
        self._known = {}

    def set_cookie(self, response: Response, connection: HTTPConnection, token: str) -> None:
        """An empty token clears it. Having no path, it holds for the folder of the request, behind any prefix."""
        life_s, is_secure = int(SIGN_IN_LIFE.total_seconds()) * bool(token), _is_https(connection)
        response.set_cookie(self.cookie_name, token, life_s, path=None, secure=is_secure, httponly=True, samesite="lax")


class RequireAccount:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app, self._gate = app, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send)

    def _intercept(self, connection: HTTPConnection) -> Response | None:
        gate, path = self._gate, connection.scope["path"]
        if path not in ("/", "/healthz") and not _is_own_page(connection):
            return JSONResponse({"detail": "Requests from other sites are refused."}, 403)
        if path in OPEN_PATHS:
            return None
        if path == "/" and _matches(connection.query_params.get("token", ""), gate.token):
            gate.set_cookie(response := RedirectResponse("./", 303), connection, gate.owner_cookie)
            return response
        try:
            connection.scope["user"] = gate.identify(connection)
        except EXPLAINED as error:
            return explain(connection, error)
        if connection.user:
            return None
        if path == "/":
            headers = _CHALLENGE | {"Content-Security-Policy": "frame-ancestors 'none'"}
            return HTMLResponse((STATIC / "sign_in.html").read_bytes(), 401, headers)
        return JSONResponse({"detail": "Sign in, or open the link that the server printed."}, 401, _CHALLENGE)


def _matches(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _is_https(connection: HTTPConnection) -> bool:
    """Return whether the browser uses HTTPS, to the server or to a reverse proxy.

    The headers count from any address, since a proxy reaches a container through its gateway. A client that forges
    them only restricts its own cookie.
    """
    headers = connection.headers
    schemes = (connection.scope["scheme"], headers.get("x-forwarded-proto", ""), headers.get("origin", ""))
    is_forwarded_https = "proto=https" in headers.get("forwarded", "").lower().replace('"', "")
    return is_forwarded_https or any(scheme.lower().startswith("https") for scheme in schemes)


def _is_own_page(connection: HTTPConnection) -> bool:
    """A page on another port of this host is sent the cookie too, so the cookie alone proves too little."""
    headers = connection.headers
    if "origin" in headers:
        hosts = [headers.get("host"), *headers.get("x-forwarded-host", "").replace(",", " ").split()]
        return headers["origin"].partition("://")[2] in hosts
    return headers.get("sec-fetch-site", "none") in ("same-origin", "none")


def _needs(role: Role) -> Callable[[HTTPConnection], Awaitable[Account]]:
    async def caller(connection: HTTPConnection) -> Account:
        account: Account = connection.user
        if not account.role.allows(role):
            raise ForbiddenError(f"That needs the role {role}, and yours is {account.role}.")
        return account

    return caller


Viewer = Annotated[Account, Depends(_needs(Role.VIEWER))]
Proofreader = Annotated[Account, Depends(_needs(Role.PROOFREADER))]
Lead = Annotated[Account, Depends(_needs(Role.LEAD))]
