"""Pairs up the supervoxels that end at dust and other damage, by SHAPE's scores."""

from functools import partial

import numpy as np

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.table import Table, take
from pathfinder_engine.dust.artefacts import artefact_mask
from pathfinder_engine.dust.matching import assign, facing_pairs, loose_ends
from pathfinder_engine.pipeline.shaping import ShapeScorer
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.sense.ensemble import unasked_pairs


def pairs_at_dust(workspace: Workspace, scorer: ShapeScorer) -> tuple[Table, np.ndarray]:
    """Every pair that faces each other across an artefact, and which of them the assignment joins."""
    settings, grid = workspace.settings.dust, scorer.grid
    store = workspace.supervoxel_store("dust", grid, settings.artefacts, settings.reach_nm)
    workspace.fill(store, partial(_ends_tile, workspace, grid), "Dust")
    ends = store.table()
    facing = facing_pairs(ends, settings.reach_nm)
    pairs = unasked_pairs(take(ends, facing["upper"]), take(ends, facing["lower"]))
    if not len(pairs["a"]):
        return pairs, np.zeros(0, bool)
    unions = scorer.segments_of(np.stack([pairs["a"], pairs["b"]], axis=1))
    scores = scorer.scores("dust", unions, (pairs["point_a_nm"] + pairs["point_b_nm"]) / 2)["plausibility"]
    return pairs, assign(facing, scores, settings.shape_above)


def _ends_tile(workspace: Workspace, grid: Grid, tile: Box) -> Table:
    settings, labels = workspace.settings.dust, workspace.dataset.labels_on(grid)
    depth = grid.voxels_spanning(settings.artefacts.thickest_nm + settings.artefacts.clearance_nm)[0] + 2
    halo = tile.grow((depth, *grid.voxels_spanning(settings.reach_nm)[1:])).intersect(labels.box)
    artefacts = artefact_mask(workspace.dataset.grey_levels(grid), halo, settings.artefacts)
    numbers, ids = renumber(labels.read(halo))
    ends = loose_ends(numbers, artefacts, halo, grid, settings.artefacts.clearance_nm)
    return take(ends | {"id": ids[ends["id"]]}, tile.contains(grid.voxel_at(ends["point_nm"])))
