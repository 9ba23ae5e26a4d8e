"""Routes that work something out and change nothing: a merge, a split, a proposed cut, a path."""

import itertools
import math

from fastapi import APIRouter, BackgroundTasks

from pathfinder_app.api import replies, requests
from pathfinder_app.api.team import Account
from pathfinder_app.api.values import Key
from pathfinder_app.review.paths import find_way
from pathfinder_app.review.places import Click, place_of
from pathfinder_app.review.risks import by_hand, load_shape
from pathfinder_app.review.splitting import SplitPlan, plan_split
from pathfinder_app.server import views
from pathfinder_app.server.access import Proofreader, Viewer
from pathfinder_app.server.lookups import check_lookup
from pathfinder_app.server.places import click_of, to_nm, to_xyz
from pathfinder_app.server.services import Services, Shared
from pathfinder_engine.core.cuts import with_cuts
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.proposal import Kind, Proposal

router = APIRouter(prefix="/api/previews")


def merge_by_hand(services: Services, pair: requests.Pair, with_shape: bool) -> Proposal:
    points = pair.points_xyz
    points_nm = (to_nm(services, points[0]), to_nm(services, points[1])) if points else None
    return by_hand(services.workbench, (pair.a, pair.b), points_nm, with_shape)


def clicks_of(services: Services, seeds: requests.Seeds) -> list[list[Click]]:
    return [[click_of(services, click) for click in own] for own in seeds.seeds]


def plan_visible_split(services: Services, caller: Account, clicks: list[list[Click]]) -> SplitPlan:
    """Return the plan of a split, unless it could reveal the answer to an audit that `caller` has open."""
    plan = plan_split(services.workbench, clicks)
    check_lookup(services, caller, (seed.supervoxel for side_seeds in plan.seeds for seed in side_seeds if seed))
    return plan


@router.post("/prepare", status_code=202)
def prepare(services: Shared, _: Proofreader, later: BackgroundTasks) -> dict[str, str]:
    """Start a worker and load SHAPE in the background, so that the next preview comes at once."""
    later.add_task(services.workers, load_shape, services.config)
    return {"status": "preparing"}


@router.post("/merge")
def merge(services: Shared, caller: Viewer, body: requests.Pair) -> replies.ItemDetail:
    """Any two supervoxels as an item, with the warnings that merging them would give."""
    item = merge_by_hand(services, body, with_shape=True)
    with services.workbench.lock:
        return views.item_detail(services, item, caller.name)


@router.post("/split")
def split(services: Shared, caller: Viewer, body: requests.Seeds) -> replies.SplitPreview:
    """The two neurons that a split would leave. A supervoxel that holds both colours is cut."""
    return _preview(services, caller, clicks_of(services, body))


@router.get("/cut/{flag}")
def proposed_cut(services: Shared, caller: Viewer, flag: Key) -> replies.SplitPreview:
    """Seeds for a merger flag, and their split. There are none where the supervoxel has no neck or membrane."""
    workbench, item = services.workbench, services.workbench.item(flag)
    if item.kind is not Kind.MERGER:
        raise InputError("Only a merger flag has a proposed cut.")
    with workbench.lock:
        (supervoxel,) = workbench.ledger.neurons.ends(item)
        cuts = workbench.ledger.cuts.behind(frozenset([supervoxel]))
    seeds_nm = services.proposed_seeds(with_cuts(services.project.dataset, cuts), supervoxel, item.points_nm[0])
    return _preview(services, caller, [list(map(Click, own)) for own in seeds_nm or ([], [])])


def _preview(services: Services, caller: Account, clicks: list[list[Click]]) -> replies.SplitPreview:
    plan = plan_visible_split(services, caller, clicks)
    cut, drafted = plan.cut, (plan.cut,) if plan.cut else ()
    with services.workbench.lock:
        cuts = services.workbench.ledger.cuts
        behind, standing = cuts.behind(plan.whole), cuts.standing_at(plan.revision)
    return replies.SplitPreview(
        seeds_xyz=[[to_xyz(services, click.point_nm) for click in own] for own in clicks],
        strays=[[seed is None for seed in own] for own in plan.seeds],
        sides=[views.shown(services, side, (*behind, *drafted)) for side in plan.sides],
        severed_xyz=[
            (to_xyz(services, it.points_nm[0]), to_xyz(services, it.points_nm[1])) for it in plan.severs.values()
        ],
        cut=cut.parent if cut else None,
        seam_xyz=to_xyz(services, cut.seam_nm) if cut else None,
        segmentation=services.overlays.name(with_cuts(services.project.dataset, (*standing, *drafted))),
        revision=plan.revision,
    )


@router.post("/path")
def path(services: Shared, caller: Viewer, body: requests.PathRequest) -> replies.Path:
    """The way between two points of a neuron, along its skeletons, and the links that it crosses."""
    workbench = services.workbench
    clicks = (click_of(services, click) for click in (body.start, body.end))
    start, end = (place_of(it, workbench.ledger, workbench.dataset, workbench.lock) for it in clicks)
    check_lookup(services, caller, [start.supervoxel, end.supervoxel])
    way = find_way(workbench, start, end)
    links = [
        replies.Crossing(
            supervoxels=tie.supervoxels,
            points_xyz=(to_xyz(services, tie.points_nm[0]), to_xyz(services, tie.points_nm[1])),
            probability=tie.probability,
            edit_id=made.id,
            action=made.action,
            author=made.author,
        )
        for tie, made in way.links
    ]
    length_nm = sum(itertools.starmap(math.dist, itertools.pairwise(way.points_nm)))
    return replies.Path(points_xyz=[to_xyz(services, it) for it in way.points_nm], length_nm=length_nm, links=links)
