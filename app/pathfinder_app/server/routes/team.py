"""Routes for the lead's work: assignments, blind checks, the dashboard, versions and exports."""

import json
import random
from typing import Literal

from fastapi import APIRouter, Response

from pathfinder_app.api import team
from pathfinder_app.api.dashboard import Dashboard
from pathfinder_app.api.values import Name, Serial
from pathfinder_app.exports.export import export_table
from pathfinder_app.names import OWNER, Export, Role, State
from pathfinder_app.review.desk import Assignment
from pathfinder_app.review.statistics import dashboard
from pathfinder_app.server.access import Lead, Viewer
from pathfinder_app.server.lookups import check_lookup
from pathfinder_app.server.places import filter_of, scope_of
from pathfinder_app.server.services import Services, Shared
from pathfinder_engine.core.errors import InputError

router = APIRouter(prefix="/api")

_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


def _described(services: Services, assignment: Assignment) -> team.Assignment:
    return team.Assignment(id=assignment.id, name=assignment.name, scope=scope_of(services, assignment.scope))


@router.get("/assignments")
def assignments(services: Shared) -> list[team.Assignment]:
    return [_described(services, it) for it in services.desk.assignments.all()]


@router.post("/assignments", status_code=201)
def assign(services: Shared, _: Lead, body: team.NewAssignment) -> team.Assignment:
    """Reserve the items of a neuron, a region or some kinds for one person, who is offered them first."""
    account = team.Account(OWNER, Role.LEAD) if body.name == OWNER else services.gate.accounts.get(body.name)
    if not account.role.allows(Role.PROOFREADER):
        raise InputError(f"{account.name} is a viewer, and could not answer these items.")
    with services.workbench.lock:
        (assignment,) = services.desk.assignments.add([Assignment(account.name, filter_of(services, body.scope))])
    services.events.publish({"type": "team"})
    return _described(services, assignment)


@router.delete("/assignments/{assignment_id}", status_code=204)
def unassign(services: Shared, _: Lead, assignment_id: Serial) -> None:
    with services.workbench.lock:
        services.desk.assignments.remove(assignment_id)
    services.events.publish({"type": "team"})


@router.post("/checks", status_code=201)
def draw_checks(services: Shared, _: Lead, body: team.Draw) -> dict[str, int]:
    """Draw a random sample into the queue of blind checks."""
    with services.workbench.lock:
        drawn = services.desk.checks.draw(body.purpose, body.count, body.least_probability, random.Random())
    services.events.publish({"type": "team"})
    return {"checks": len(drawn)}


@router.get("/dashboard")
def figures(services: Shared, _: Lead) -> Dashboard:
    return dashboard(services.workbench, services.desk.checks)


@router.get("/versions")
def versions(services: Shared) -> list[team.Version]:
    """Oldest first."""
    return services.versions.all()


@router.post("/versions", status_code=201)
def name_version(services: Shared, caller: Lead, body: team.NewVersion) -> team.Version:
    """Give today's state a name, under which it can be viewed and exported for ever."""
    with services.workbench.lock:
        return services.versions.name(team.Version(body.name, services.workbench.ledger.revision, caller.name))


@router.get(
    "/exports/{what}.{suffix}",
    response_class=Response,
    responses={200: {"content": {it: {} for it in _MEDIA_TYPES.values()}}},
)
def export(
    services: Shared,
    caller: Viewer,
    what: Literal["mapping", "candidates", "decisions", "notes", "points", "cave"],
    suffix: Literal["csv", "parquet"],
    state: State = State.PROOFREAD,
    version: Name | None = None,
) -> Response:
    """The tables of `pathfinder export`."""
    check_lookup(services, caller)
    table, provenance = services.workers(
        export_table, services.project.folder, services.config, Export(what), suffix, state, version
    )
    return Response(
        table,
        headers={
            "Content-Disposition": f'attachment; filename="{what}.{suffix}"',
            "Pathfinder-Provenance": json.dumps(provenance),
        },
        media_type=_MEDIA_TYPES[suffix],
    )
