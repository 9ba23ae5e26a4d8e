"""Routes that start, follow, cancel and accept Probe-EM traces."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from pathfinder_app.api import replies, requests
from pathfinder_app.api.values import Id, Serial
from pathfinder_app.jobs.seeds import seed_from
from pathfinder_app.names import Role
from pathfinder_app.review.trace_review import accept_trace
from pathfinder_app.server import views
from pathfinder_app.server.access import Proofreader, Viewer
from pathfinder_app.server.lookups import check_lookup
from pathfinder_app.server.places import to_nm
from pathfinder_app.server.routes.edits import save
from pathfinder_app.server.services import Shared
from pathfinder_engine.core.errors import ForbiddenError

router = APIRouter(prefix="/api/traces")


@router.post("", status_code=202)
def start(services: Shared, caller: Proofreader, body: requests.TraceRequest) -> replies.Trace:
    """Start a trace. Its links are proposals: none enters the proofread state until it is accepted."""
    workbench, point_nm = services.workbench, body.point_xyz and to_nm(services, body.point_xyz)
    supervoxel = None if body.seed is None else workbench.today(body.seed, point_nm)
    seed = seed_from(workbench.dataset, supervoxel, body.point_xyz, body.one_tip)
    check_lookup(services, caller, [seed.supervoxel])
    return follow(services, caller, services.traces.start(seed, body.training_free, caller.name))


@router.post("/prepare", status_code=202)
def prepare(services: Shared, _: Proofreader, body: requests.PrepareRequest) -> dict[str, str]:
    """Load the models in the background, so that the next trace starts at once."""
    services.traces.prepare(None if body.seed is None else services.workbench.today(body.seed))
    return {"status": "preparing"}


@router.get("")
def newest(services: Shared, limit: Annotated[int, Query(ge=1, le=10_000)] = 10) -> list[replies.TraceSummary]:
    """Traces, newest first, without their links."""
    return [views.trace_summary(trace) for trace in services.traces.store.newest(limit)]


@router.get("/{trace_id}")
def follow(services: Shared, caller: Viewer, trace_id: Serial) -> replies.Trace:
    """A trace, with the links that it has found so far, each after the one that it hangs from."""
    trace, links = services.traces.store.get(trace_id), services.traces.store.links(trace_id)
    with services.workbench.lock:
        check_lookup(services, caller, [trace.seed, *(supervoxel for link in links for supervoxel in link.pair)])
        return views.trace(services, trace, links)


@router.get("/{trace_id}/pictures/{target}", response_class=Response, responses={200: {"content": {"image/png": {}}}})
def picture(services: Shared, trace_id: Serial, target: Id) -> Response:
    """The prompts and masks behind the link to a supervoxel."""
    return Response(services.traces.store.picture(trace_id, target), media_type="image/png")


@router.post("/{trace_id}/cancel")
def cancel(services: Shared, caller: Proofreader, trace_id: Serial) -> replies.Trace:
    """Stop a trace. The links that it has found stay."""
    if services.traces.store.get(trace_id).author != caller.name and caller.role is not Role.LEAD:
        raise ForbiddenError("Only a lead can cancel someone else's trace.")
    services.traces.cancel(trace_id)
    return follow(services, caller, trace_id)


@router.post("/{trace_id}/accept")
def accept_all(
    services: Shared, caller: Proofreader, trace_id: Serial, body: requests.AcceptTraceRequest
) -> replies.Edit:
    """Accept the followed links that are still open, as one edit. Doubtful and dropped links are left."""
    store, seen_keys = services.traces.store, None if body.items is None else {*body.items}
    return save(
        services, caller, body, lambda: partial(accept_trace, store.links(store.get(trace_id).id), seen_keys), trace_id
    )
