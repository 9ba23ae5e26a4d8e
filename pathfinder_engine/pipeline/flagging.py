"""Merger flags, from SHAPE along the skeletons and from the membranes that the trunk finds inside supervoxels."""

from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.core.snapping import points_inside
from pathfinder_engine.core.stages import save_affinities
from pathfinder_engine.core.table import take
from pathfinder_engine.pipeline.shaping import ShapeScorer
from pathfinder_engine.pipeline.trimming import Trimming
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.shape.mergers import flag_mergers
from pathfinder_engine.surgery.flags import membrane_flags


def merger_flags(workspace: Workspace, morphology: Morphology, source: str) -> list[Proposal]:
    dataset, settings = workspace.dataset, workspace.settings.mergers
    nodes = {"id": morphology.summary["node_id"], "point_nm": morphology.summary["node_nm"]}
    nodes = take(nodes, morphology.cables_nm(nodes["id"]) >= settings.shortest_cable_nm)
    nodes = take(nodes, dataset.model_input.tissue_region.contains_points(nodes["point_nm"]))
    scorer = ShapeScorer(workspace, SegmentGraph(), trimmed=False)
    by_shape = flag_mergers(
        nodes | scorer.scores("skeletons", nodes["id"][:, None], nodes["point_nm"]), settings, source
    )
    if not workspace.settings.trimming.enabled:
        return by_shape
    (trimming := Trimming(workspace)).make()
    save_affinities(dataset, trimming.affinities.store, trimming.grid)
    seams = trimming.seams()
    seams["point_nm"] = points_inside(dataset, seams["id"], seams["point_nm"])
    return membrane_flags(seams, by_shape, settings, source)
