"""Routes that add to the edit log, or read it. A reply of success means that the edit is on disk."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from pathfinder_app.api import replies, requests
from pathfinder_app.api.dashboard import Adoptable
from pathfinder_app.api.team import Account
from pathfinder_app.api.values import Name, Probability, Serial
from pathfinder_app.names import Action, Role
from pathfinder_app.review import deciding, marks, splitting, undoing
from pathfinder_app.review.checks import Check
from pathfinder_app.review.statistics import audited_precision
from pathfinder_app.review.workbench import DEFAULT_ACKNOWLEDGED, Make, Request, Workbench
from pathfinder_app.server import views
from pathfinder_app.server.access import Lead, Proofreader, Viewer
from pathfinder_app.server.lookups import check_lookup
from pathfinder_app.server.places import click_of
from pathfinder_app.server.routes.previews import clicks_of, merge_by_hand, plan_visible_split
from pathfinder_app.server.routes.queues import find_item
from pathfinder_app.server.services import Services, Shared
from pathfinder_app.storage.edits import Edit
from pathfinder_engine.core.blocks import fingerprint

router = APIRouter(prefix="/api/edits")


def save(
    services: Services, caller: Account, body: requests.EditRequest | None, prepare: Callable[[], Make], *target: object
) -> replies.Edit:
    """`prepare` runs without the lock, and not at all for a retry. `target` is what the request's path says."""
    body, workbench = body or requests.EditRequest(), services.workbench
    acknowledged = DEFAULT_ACKNOWLEDGED if body.acknowledged is None else frozenset(body.acknowledged)
    digest = fingerprint(type(body).__name__, body.model_dump_json(exclude_defaults=True), *target)
    request = Request(
        caller.name, body.idempotency_key, digest, body.seen_revision, acknowledged, caller.role is Role.LEAD
    )
    made = workbench.repeated(request) or workbench.commit(request, prepare())
    with workbench.lock:
        return views.edit(services, made)


def _leased(services: Services, key: str, make: Make) -> Make:
    """Refuses an item that someone else has open."""

    def checked(workbench: Workbench, request: Request) -> Edit:
        edit = make(workbench, request)
        services.desk.check_free(key, request.author)
        services.desk.release(key)
        return edit

    return checked


@router.get("")
def history(
    services: Shared, caller: Viewer, limit: Annotated[int, Query(ge=1, le=100_000)] = 100, author: Name | None = None
) -> list[replies.Edit]:
    """The log, newest first."""
    check_lookup(services, caller)
    with services.workbench.lock:
        newest = (it for it in reversed(services.workbench.ledger.edits.values()) if author in (None, it.author))
        edits = list(itertools.islice(newest, limit))
    described = []
    for edit in edits:
        with services.workbench.lock:  # One at a time, so that a long list holds nobody up.
            described.append(views.edit(services, edit))
    return described


@router.post("/decide")
def decide(services: Shared, caller: Proofreader, body: requests.DecisionRequest) -> replies.Edit:
    """Answer an item. Accepting a merge joins its neurons; accepting a flag or suspect confirms it."""

    def prepare() -> Make:
        item = find_item(services, body.item, body.trace_id)
        if isinstance(item, Check):
            return _leased(services, item.key, partial(services.desk.checks.answer, item, body.decision))
        check_lookup(services, caller, item.supervoxels)
        return _leased(services, item.key, partial(deciding.decide, item, body.decision, body.reason))

    return save(services, caller, body, prepare)


@router.post("/merge")
def merge(services: Shared, caller: Proofreader, body: requests.MergeRequest) -> replies.Edit:
    """Join the neurons of any two supervoxels."""

    def prepare() -> Make:
        proposal = merge_by_hand(services, body, with_shape=body.acknowledged is not None)
        check_lookup(services, caller, proposal.supervoxels)
        return partial(deciding.merge, proposal)

    return save(services, caller, body, prepare)


@router.post("/split")
def split(services: Shared, caller: Proofreader, body: requests.SplitRequest) -> replies.Edit:
    """Part two colours of seeds, as `/api/previews/split` shows."""

    def prepare() -> Make:
        flag = services.workbench.item(body.flag) if body.flag else None
        make = partial(splitting.split, plan_visible_split(services, caller, clicks_of(services, body)), flag)
        return _leased(services, flag.key, make) if flag else make

    return save(services, caller, body, prepare)


@router.post("/note")
def note(services: Shared, caller: Proofreader, body: requests.NoteRequest) -> replies.Edit:
    """Leave a note or tags at a point. Undoing it removes it."""

    def prepare() -> Make:
        mark = marks.note_at(services.workbench, click_of(services, body), body.text, body.tags)
        return partial(marks.leave_mark, Action.NOTE, mark)

    return save(services, caller, body, prepare)


@router.post("/status")
def status(services: Shared, caller: Proofreader, body: requests.StatusRequest) -> replies.Edit:
    """Say how far a neuron has been proofread."""

    def prepare() -> Make:
        return partial(marks.leave_mark, Action.STATUS, marks.status_of(services.workbench, body.neuron, body.status))

    return save(services, caller, body, prepare)


@router.get("/adopt")
def adoptable(services: Shared, _: Lead, least_probability: Probability = 0, crumbs_only: bool = False) -> Adoptable:
    """How many merges an adoption would make, and how many of them blind checks have found right."""
    workbench = services.workbench
    links = deciding.permitted(deciding.automatic_links(workbench, least_probability, crumbs_only), workbench)
    with workbench.lock:
        precision = audited_precision(services.desk.checks, workbench.ledger, least_probability)
    return Adoptable(links=len(links), precision=precision)


@router.post("/adopt")
def adopt(services: Shared, caller: Lead, body: requests.AdoptRequest) -> replies.Edit:
    """Take the automatic result into the proofread state, as one edit. Rejections and somas are respected."""

    def prepare() -> Make:
        links = deciding.automatic_links(services.workbench, body.least_probability, body.crumbs_only)
        return partial(deciding.adopt, links)

    return save(services, caller, body, prepare)


@router.get("/rollback")
def to_roll_back(services: Shared, _: Lead, work: Annotated[requests.Work, Query()]) -> dict[str, int]:
    """How many edits a rollback would take back."""
    with services.workbench.lock:
        return {"edits": len(undoing.to_roll_back(work.author, work.first_edit, work.last_edit, services.workbench))}


@router.post("/rollback")
def rollback(services: Shared, caller: Lead, body: requests.RollbackRequest) -> replies.Edit:
    """Take back one person's edits, as one edit that can be undone."""
    return save(services, caller, body, lambda: partial(undoing.rollback, body.author, body.first_edit, body.last_edit))


@router.post("/{edit_id}/undo")
def undo(
    services: Shared, caller: Proofreader, edit_id: Serial, body: requests.EditRequest | None = None
) -> replies.Edit:
    """Take back one edit, and leave every other in place. Only a lead can undo someone else's."""
    return save(services, caller, body, lambda: partial(undoing.undo, edit_id), "undo", edit_id)


@router.post("/{edit_id}/redo")
def redo(
    services: Shared, caller: Proofreader, edit_id: Serial, body: requests.EditRequest | None = None
) -> replies.Edit:
    """Make an undone edit count again."""
    return save(services, caller, body, lambda: partial(undoing.redo, edit_id), "redo", edit_id)
