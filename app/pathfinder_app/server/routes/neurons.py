"""Routes that read the project and its neurons, as they are today or in a named version."""

import heapq
import itertools
from typing import Annotated, Any

from fastapi import APIRouter, Query

from pathfinder_app.api import replies
from pathfinder_app.api.team import Account
from pathfinder_app.api.values import Coordinate, Id, Name
from pathfinder_app.names import Action, Queue, Status
from pathfinder_app.review.marks import marks_of, neuron_at, statuses
from pathfinder_app.review.nearby import neurons_among
from pathfinder_app.review.places import Click, place_of
from pathfinder_app.server import views
from pathfinder_app.server.access import Viewer
from pathfinder_app.server.lookups import check_lookup
from pathfinder_app.server.places import to_nm, to_xyz
from pathfinder_app.server.services import Services, Shared
from pathfinder_app.storage.edits import Edit
from pathfinder_engine.core.geometry import Float3

router = APIRouter(prefix="/api")

# More than these slow the viewer down, or bury the tissue under annotations.
MOST_SUPERVOXELS_SHOWN = 4000
MOST_ITEMS_SHOWN = {Queue.MERGES: 80, Queue.MERGERS: 10}
MOST_NEURONS_SUSPECTED = 40
MOST_NOTES_SHOWN = 50
MOST_RELATIVES = 6


@router.get("/project")
def project(services: Shared) -> dict[str, Any]:
    """What `pathfinder info --json` prints, and the `data_version` in the viewer's URLs."""
    return services.project.facts() | {"data_version": services.project.manifest.version}


@router.get("/supervoxels/{supervoxel}/neuron")
def neuron(services: Shared, caller: Viewer, supervoxel: Id, version: Name | None = None) -> replies.Neuron:
    """Its neuron. Any old neuron's ID is a supervoxel's, and a cut supervoxel leads to its larger piece."""
    ledger, _ = services.state_at(version)
    with services.workbench.lock:
        ledger.dataset(services.project.dataset).index.row(supervoxel := ledger.cuts.today(supervoxel))
        check_lookup(services, caller, [supervoxel], ledger)
        members = ledger.members(supervoxel)
    return replies.Neuron(neuron_id=min(members), supervoxels=sorted(members))


@router.get("/supervoxels/{supervoxel}")
def select(services: Shared, caller: Viewer, supervoxel: Id, version: Name | None = None) -> replies.Selection:
    """A point inside a supervoxel, and its neuron's size and mesh."""
    return _selection(services, caller, supervoxel, None, version)


@router.get("/point")
def select_at(
    services: Shared,
    caller: Viewer,
    x: Coordinate,
    y: Coordinate,
    z: Coordinate,
    neuron: Id | None = None,
    version: Name | None = None,
) -> replies.Selection:
    """The same for the supervoxel at a point. With `neuron`, the point may lie on that neuron's mesh."""
    ledger, dataset = services.state_at(version)
    check_lookup(services, caller, [neuron] if neuron else [], ledger)
    place = place_of(Click(to_nm(services, (x, y, z)), neuron), ledger, dataset, services.workbench.lock)
    return _selection(services, caller, *place, version)


def _selection(
    services: Services, caller: Account, supervoxel: int, point_nm: Float3 | None, version: str | None
) -> replies.Selection:
    ledger, _ = services.state_at(version)
    with services.workbench.lock:
        dataset, revision = ledger.dataset(services.project.dataset), ledger.revision
        anchor_nm = dataset.anchor_nm(supervoxel := ledger.cuts.today(supervoxel, point_nm))
        check_lookup(services, caller, [supervoxel], ledger)
        shown = views.neuron(services, supervoxel, ledger)
    return replies.Selection(
        supervoxel=supervoxel,
        point_xyz=to_xyz(services, point_nm or anchor_nm),
        volume_um3=dataset.volumes_nm3(shown.supervoxels).sum() / 1e9,
        neuron=shown,
        revision=revision,
    )


@router.get("/neurons/{supervoxel}")
def record(
    services: Shared, caller: Viewer, supervoxel: Id, limit: Annotated[int, Query(ge=0, le=10_000)] = 50
) -> replies.NeuronRecord:
    """A neuron's status, notes, history and lineage."""
    workbench, ledger, standing = services.workbench, services.workbench.ledger, None
    with workbench.lock:
        members = ledger.members(supervoxel := workbench.today(supervoxel))
        check_lookup(services, caller, [supervoxel])
        edit_ids = {edit_id for root in ledger.neurons.roots(members) for edit_id in ledger.edits_at.get(root, ())}
        neuron_id = min(members)
        if latest := statuses(ledger, edit_ids).get(neuron_id):
            made, mark = latest
            is_outdated = ledger.neurons.changed_since(neuron_id, made.id)
            standing = replies.Standing(
                status=Status(mark.text), author=made.author, time=made.time, is_outdated=is_outdated
            )
        notes = (it for it in marks_of(ledger, Action.NOTE, edit_ids) if neuron_at(it[1], ledger) == neuron_id)
        return replies.NeuronRecord(
            neuron_id=neuron_id,
            standing=standing,
            somas=workbench.somas.count(supervoxel),
            notes=[views.note(services, *note, ledger) for note in notes],
            history=[_event(services, ledger.edits[it], members) for it in heapq.nlargest(limit, edit_ids)],
            edits=len(edit_ids),
        )


def _event(services: Services, made: Edit, members: frozenset[int]) -> replies.Event:
    """Of an edit that changed many neurons, only this one's largest ancestors are named."""
    ledger = services.workbench.ledger

    def relatives(neurons: list[tuple[int, int]]) -> list[replies.Ancestor]:
        if len(neurons) > MOST_RELATIVES:
            own = (it for it in neurons if ledger.cuts.today(it[0]) in members)
            neurons = heapq.nlargest(MOST_RELATIVES, own, key=lambda it: it[1])
        return [replies.Ancestor(neuron_id=neuron_id, supervoxels=size) for neuron_id, size in neurons]

    before, after = map(relatives, ledger.lineage.get(made.id, ([], [])))
    return replies.Event(**dict(views.edit(services, made)), before=before, after=after)


@router.get("/notes")
def notes(
    services: Shared,
    caller: Viewer,
    search: Annotated[str, Query(max_length=200, description="In the text or a tag, in any letter case.")] = "",
    limit: Annotated[int, Query(ge=1, le=100_000)] = 200,
) -> list[replies.Note]:
    """Newest first."""
    check_lookup(services, caller)
    ledger, search = services.workbench.ledger, search.strip().casefold()
    with services.workbench.lock:
        newest = reversed(list(marks_of(ledger, Action.NOTE)))
        found = (it for it in newest if any(search in text.casefold() for text in (it[1].text, *it[1].tags)))
        return [views.note(services, *note, ledger) for note in itertools.islice(found, limit)]


@router.get("/surroundings")
def surroundings(
    services: Shared, caller: Viewer, x: Coordinate, y: Coordinate, z: Coordinate, version: Name | None = None
) -> replies.Surroundings:
    """What the viewer draws round a point: the nearest joined neurons, open items and notes."""
    point_nm, workbench, (ledger, dataset) = to_nm(services, (x, y, z)), services.workbench, services.state_at(version)
    roots, items = services.nearby.roots(point_nm, MOST_SUPERVOXELS_SHOWN), {}
    with workbench.lock:
        hidden_ids = services.desk.blinding.get_hidden_neuron_ids(caller.name)
        if hidden_ids and version is not None:
            check_lookup(services, caller)
        groups = {key: others for key, others in neurons_among(roots, ledger).items() if key not in hidden_ids}
        nearest = services.nearby.notes(ledger, point_nm, MOST_NOTES_SHOWN)
        shown_notes = [
            views.note(services, *it, ledger) for it in nearest if neuron_at(it[1], ledger) not in hidden_ids
        ]
    if version is None:
        with workbench.lock:
            for queue, limit in MOST_ITEMS_SHOWN.items():
                proposals = services.desk.filter_visible(
                    workbench.queues.ranked[queue].near(point_nm, limit), caller.name
                )
                items[queue] = [views.item(services, it) for it in proposals]
        items[Queue.SUSPECTS] = []
        for neuron_id in itertools.islice(groups, MOST_NEURONS_SUSPECTED):
            with workbench.lock:  # One at a time, so that edits need not wait for all.
                suspects = services.desk.filter_visible(filter(None, [workbench.suspects.of(neuron_id)]), caller.name)
                items[Queue.SUSPECTS] += (views.item(services, it) for it in suspects)
    return replies.Surroundings.model_construct(
        neurons=[[neuron_id, *others] for neuron_id, others in groups.items() if others],
        items=items,
        notes=shown_notes,
        segmentation=services.overlays.name(dataset),
    )
