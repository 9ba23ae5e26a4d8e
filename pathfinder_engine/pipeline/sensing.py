"""Skeletons, and the pairs that the SENSE ensemble finds from them."""

from functools import partial

from pathfinder_engine.core.blocks import BlockStore
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.morphology import Morphology, summarise
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.core.table import Table
from pathfinder_engine.models import Checkpoint
from pathfinder_engine.pipeline.trimming import Outlines
from pathfinder_engine.pipeline.workspace import Affinities, Workspace
from pathfinder_engine.sense.candidates import eligible, skeleton_places
from pathfinder_engine.sense.ensemble import checkpoint_pairs
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.sense.queries import sense_tile


def measure_morphology(workspace: Workspace, cable_spacing_nm: float | None = None) -> Morphology:
    """Summarize every skeleton. `cable_spacing_nm` is passed to `summarise`."""
    skeletons = Skeletons(workspace.dataset, workspace.settings.skeletons)
    workspace.fill(skeletons.store, skeletons.compute_tile, "Skeletons")
    dataset, grid = workspace.dataset, skeletons.labels.grid
    anchored = workspace.supervoxel_store("anchored", grid)
    anchored.scatter({"id": dataset.index.ids}, grid.voxel_at(dataset.grid.centre_nm(dataset.index.anchor)))
    summaries = workspace.supervoxel_store("morphology", grid, skeletons.store.key, cable_spacing_nm)
    workspace.fill(summaries, partial(_summary_tile, skeletons, anchored, cable_spacing_nm), "Tips and cable")
    return Morphology(summaries.table())


def _summary_tile(skeletons: Skeletons, anchored: BlockStore, cable_spacing_nm: float | None, tile: Box) -> Table:
    return summarise(skeletons.of(anchored.load(tile)["id"].tolist()), cable_spacing_nm)


def sensed_pairs(workspace: Workspace, checkpoint: Checkpoint[Sense], morphology: Morphology, step: str) -> Table:
    """Every pair that touches or that this checkpoint reaches, and whether each `is_eligible` as a candidate."""
    dataset, settings, network = workspace.dataset, workspace.settings, checkpoint.network
    queries, grid = settings.sense.queries, network.grid
    affinities = Affinities(workspace, grid, network.spec.reads_trunk)
    cable_spacing_nm = queries.spacing_nm if queries.places == "nodes" else None
    places = skeleton_places(
        measure_morphology(workspace, cable_spacing_nm) if cable_spacing_nm else morphology, queries
    )
    asked = workspace.supervoxel_store("sense-places", grid, settings.skeletons, cable_spacing_nm, queries.tip_reach_nm)
    asked.scatter(places, grid.voxel_at(places["point_nm"]))
    outlines = Outlines.best(workspace, grid)
    inputs = (affinities.store.key, outlines.key, asked.key, checkpoint.digest, queries)
    answered = workspace.supervoxel_store("sense", grid, *inputs)
    affinities.make()
    workspace.infer(answered, partial(_sense_tile, checkpoint, affinities, outlines, asked), step)
    pairs = checkpoint_pairs(answered.table(), grid, settings.sense.pooling)
    voxel_nm3 = dataset.grid.voxel_volume_nm3
    is_eligible = eligible(pairs, network.spec, dataset.index, voxel_nm3, morphology, settings.candidates)
    return pairs | {"is_eligible": is_eligible}


def _sense_tile(
    checkpoint: Checkpoint[Sense], affinities: Affinities, outlines: Outlines, asked: BlockStore, tile: Box
) -> Table:
    workspace = affinities.workspace
    image, queries = workspace.dataset.standardised_image(affinities.grid), workspace.settings.sense.queries
    cleared = affinities.clear_holes(affinities.volume)
    return sense_tile(checkpoint.network, queries, image, cleared, outlines.volume, asked.load(tile), tile)
