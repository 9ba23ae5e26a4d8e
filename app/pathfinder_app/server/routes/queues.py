"""Routes that list items, and lease them to one person at a time."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query

from pathfinder_app.api import replies, requests
from pathfinder_app.api.values import Key, Serial
from pathfinder_app.names import Queue
from pathfinder_app.server import views
from pathfinder_app.server.access import Proofreader, Viewer
from pathfinder_app.server.lookups import open_audits
from pathfinder_app.server.places import filter_of
from pathfinder_app.server.services import Services, Shared
from pathfinder_engine.core.errors import NotFoundError
from pathfinder_engine.core.proposal import Proposal

router = APIRouter(prefix="/api")


def find_item(services: Services, key: str, trace_id: int | None = None) -> Proposal:
    """Call this without the lock."""
    if trace_id is None:
        return services.desk.checks.find(key) or services.workbench.item(key)
    if link := next((link for link in services.traces.store.links(trace_id) if link.proposal.key == key), None):
        return link.proposal
    raise NotFoundError(f"Trace {trace_id} has no such link.")


@router.get("/queues/{queue}")
def queue_page(
    services: Shared, caller: Viewer, queue: Queue, query: Annotated[requests.QueueQuery, Query()]
) -> replies.QueuePage:
    """The first open items that are not leased or assigned to someone else, and the progress of all queues."""
    offered = services.desk.offer(queue, filter_of(services, query), caller.name, query.limit)
    with services.workbench.lock:
        open_audits(services, caller, offered)
        visible = offered if queue is Queue.CHECKS else services.desk.filter_visible(offered, caller.name)
        items = [views.item(services, item) for item in visible]
        return replies.QueuePage(items=items, progress=views.progress(services, caller.name))


@router.post("/queues/{queue}/next")
def take_next(
    services: Shared, caller: Proofreader, queue: Queue, body: requests.NextRequest
) -> replies.ItemDetail | None:
    """Lease the next item. Null if none is left."""
    desk, waiting = services.desk, "unsure" if queue is Queue.UNSURE else "open"
    if queue is not Queue.CHECKS:
        with services.workbench.lock:
            desk.blinding.close_audits(caller.name)
    for key in body.preferred:
        with suppress(NotFoundError):
            preferred = find_item(services, key)
            with services.workbench.lock:
                if views.outcome(services, preferred) == waiting and desk.lease(preferred, caller.name):
                    return views.item_detail(services, preferred, caller.name)
    item = desk.hand_out(queue, filter_of(services, body.scope), caller.name, {*body.skipped})
    with services.workbench.lock:
        return views.item_detail(services, item, caller.name) if item else None


@router.get("/items/{key}")
def item(services: Shared, caller: Viewer, key: Key, trace_id: Serial | None = None) -> replies.ItemDetail:
    """One item, with the neurons that it concerns today."""
    proposal = find_item(services, key, trace_id)
    with services.workbench.lock:
        open_audits(services, caller, [proposal])
        return views.item_detail(services, proposal, caller.name)


@router.post("/items/{key}/lease")
def lease(services: Shared, caller: Proofreader, key: Key, trace_id: Serial | None = None) -> replies.ItemDetail:
    """The same, and takes or renews its lease unless `holder` has it."""
    proposal = find_item(services, key, trace_id)
    with services.workbench.lock:
        open_audits(services, caller, [proposal])
        detail = views.item_detail(services, proposal, caller.name)
        if detail.status in ("open", "unsure"):
            services.desk.lease(proposal, caller.name)
        return detail


@router.delete("/leases", status_code=204)
def release(services: Shared, caller: Proofreader) -> None:
    """Give up all of the caller's leases, and close their blind checks."""
    with services.workbench.lock:
        services.desk.release_all(caller.name)
