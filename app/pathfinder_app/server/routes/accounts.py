"""Routes that sign people in and out, and manage their accounts."""

import threading
import time
from collections import deque

from fastapi import APIRouter, HTTPException, Request, Response

from pathfinder_app.api import team
from pathfinder_app.server.access import Gate, Lead, Viewer
from pathfinder_app.server.services import Shared

router = APIRouter()

MOST_FAILURES, FAILURES_COUNT_FOR_S = 10, 60


class Doorman:
    """Checks one password at a time, since each takes 64 MiB, and few wrong ones for any name."""

    def __init__(self) -> None:
        self._lock, self._failures = threading.Lock(), deque[tuple[float, str]]()

    def token_for(self, gate: Gate, name: str, password: str) -> str:
        with self._lock:
            while self._failures and self._failures[0][0] < time.monotonic() - FAILURES_COUNT_FOR_S:
                self._failures.popleft()
            if sum(other == name.casefold() for _, other in self._failures) >= MOST_FAILURES:
                raise HTTPException(429, "Too many wrong passwords for that name; try again in a minute.")
            if token := gate.accounts.sign_in(name, password):
                return token
            self._failures.append((time.monotonic(), name.casefold()))
        raise HTTPException(401, "The name or the password is wrong.", {"WWW-Authenticate": "Bearer"})


@router.post("/login")
def sign_in(services: Shared, request: Request, response: Response, body: team.Credentials) -> team.SignIn:
    """Needs no token. Gives one, and sets it as a cookie."""
    token = request.app.state.doorman.token_for(services.gate, body.name, body.password)
    services.gate.set_cookie(response, request, token)
    return team.SignIn(token=token)


@router.post("/logout", status_code=204)
def sign_out(services: Shared, caller: Viewer, request: Request, response: Response) -> None:
    gate = services.gate
    gate.accounts.sign_out(gate.token_of(request))
    gate.forget()
    gate.set_cookie(response, request, "")
    with services.workbench.lock:
        services.desk.release_all(caller.name)


@router.post("/password")
def change_password(
    services: Shared, caller: Viewer, request: Request, response: Response, body: team.PasswordChange
) -> team.SignIn:
    """Changes the caller's own, and signs them out everywhere else."""
    gate = services.gate
    request.app.state.doorman.token_for(gate, gate.accounts.get(caller.name).name, body.old)
    gate.accounts.change(caller.name, password=body.new)
    gate.forget()
    return sign_in(services, request, response, team.Credentials(name=caller.name, password=body.new))


@router.get("/api/me")
async def me(caller: Viewer) -> team.Account:
    return caller


@router.get("/api/accounts")
def accounts(services: Shared, _: Lead) -> list[team.Account]:
    return services.gate.accounts.all()


@router.post("/api/accounts", status_code=201)
def add(services: Shared, _: Lead, body: team.NewAccount) -> team.Account:
    return services.gate.accounts.add(body.name, body.role, body.password)


@router.patch("/api/accounts/{name:path}")
def change(services: Shared, _: Lead, name: str, body: team.AccountChange) -> team.Account:
    """A new password signs the person out everywhere."""
    account = services.gate.accounts.change(name, body.role, body.password)
    services.gate.forget()
    return account


@router.delete("/api/accounts/{name:path}", status_code=204)
def remove(services: Shared, _: Lead, name: str) -> None:
    """The person's edits stay, and what was assigned to them goes back to everyone."""
    services.gate.accounts.remove(name)
    services.gate.forget()
    services.follow_accounts()
