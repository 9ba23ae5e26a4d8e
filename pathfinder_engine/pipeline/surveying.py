"""The pipeline's evidence about one supervoxel in one small tile, on demand. Tracing needs no precompute for it."""

from functools import lru_cache

import numpy as np

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.morphology import Morphology, summarise
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.core.table import Table, take
from pathfinder_engine.pipeline.workspace import Affinities, Workspace
from pathfinder_engine.ranker.evidence import geometry
from pathfinder_engine.ranker.model import Ranker
from pathfinder_engine.ranker.proposals import merge_proposals
from pathfinder_engine.sense.ensemble import checkpoint_pairs
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.sense.queries import Block, sense_supervoxel
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.shape.probing import ShapeProbe

TILE = (24, 48, 48)
BLOCKS_KEPT = 48  # Of about 5 MB each.
SURVEYS_KEPT = 10_000


class Surveyor:
    def __init__(self, workspace: Workspace, least_overlap: float, smallest_nm3: float) -> None:
        """Only partners of `smallest_nm3` that SENSE gives `least_overlap` are scored."""
        self._dataset, self._settings, models = workspace.dataset, workspace.settings, workspace.models
        self._least_overlap, self._smallest_nm3 = least_overlap, smallest_nm3
        sense, shape = models.best(Sense, self._settings.sense.model), models.best(ShapeNet, self._settings.shape.model)
        self._head, self._ranker = sense.network, models.best(Ranker).network
        self.source = f"{sense.label} {shape.label} {models.best(Ranker).label}"
        grid = self._head.grid
        self._image, self._labels = self._dataset.standardised_image(grid), self._dataset.labels_on(grid)
        self._affinities = Affinities(workspace, grid, self._head.spec.reads_trunk)
        self._shape = ShapeProbe(shape.network, self._settings.shape, self._dataset.labels_on(shape.network.grid))
        self._skeletons = Skeletons(self._dataset, self._settings.skeletons)
        self._block = lru_cache(BLOCKS_KEPT)(self._read_block)
        self._remembered = lru_cache(SURVEYS_KEPT)(self._survey)

    def tiles(self, supervoxel: int) -> dict[Box, np.ndarray]:
        """The tiles that may hold part of a supervoxel, each with its middle in nm."""
        grid, bounds = self._labels.grid, self._labels.box
        boxes = (grid.cover(box, self._dataset.grid) for box in self._dataset.index.piece_boxes(supervoxel))
        tiles = (tile for box in boxes for tile in bounds.tiles(TILE, box))
        return {tile: grid.corner_nm(np.add(tile.start, tile.stop) / 2) for tile in tiles}

    def survey(self, supervoxel: int, tile: Box) -> tuple[list[Proposal], dict[int, int]]:
        """Scored merges that start with this supervoxel, and how many voxel faces it shares with each neighbour."""
        return self._remembered(supervoxel, tile)

    def _read_block(self, tile: Box) -> Block:
        margin = np.array(self._head.spec.field_of_view) // 2
        affinities = self._affinities.clear_holes(self._affinities.within(tile.grow(margin)))
        return Block.read(self._head, self._settings.sense.queries, self._image, affinities, self._labels, tile, margin)

    def _survey(self, supervoxel: int, tile: Box) -> tuple[list[Proposal], dict[int, int]]:
        if not (self._labels.read(tile) == np.uint64(supervoxel)).any():
            return [], {}
        grid, dataset, block = self._labels.grid, self._dataset, self._block(tile)
        tips = grid.voxel_at(self._skeletons.of([supervoxel])[supervoxel].tips_nm)
        is_sizable = np.r_[False, dataset.volumes_nm3(block.ids[1:]) >= self._smallest_nm3]
        rows = sense_supervoxel(block, supervoxel, tips[tile.contains(tips)], is_sizable, self._least_overlap)
        pairs = _starting_with(supervoxel, checkpoint_pairs(rows, grid, self._settings.sense.pooling))
        faces = dict(zip(pairs["b"].tolist(), pairs["faces"].astype(int).tolist(), strict=True))
        pairs = take(pairs, (pairs["overlap"][:, 0] >= self._least_overlap) & (pairs["weight_ba"] > 0))
        if not (partners := pairs["b"].tolist()):
            return [], faces
        pairs["point_nm"] = (pairs["point_a_nm"] + pairs["point_b_nm"]) / 2
        pairs["shape"] = self._shape(supervoxel, partners, pairs["point_nm"])
        morphology = Morphology(summarise(self._skeletons.of([supervoxel, *partners])))
        pairs |= geometry(pairs, dataset.index, dataset.grid.voxel_volume_nm3, morphology)
        pairs["probability"] = self._ranker.probabilities(pairs)
        return merge_proposals(pairs, pairs["cable_nm"], dataset, self.source), faces


def _starting_with(supervoxel: int, pairs: Table) -> Table:
    """The same rows, turned so that `a` is the supervoxel."""
    turned, oriented = pairs["b"] == np.uint64(supervoxel), {name: column.copy() for name, column in pairs.items()}
    for first, second in (("a", "b"), ("point_a_nm", "point_b_nm"), ("weight_ab", "weight_ba")):
        oriented[first][turned], oriented[second][turned] = pairs[second][turned], pairs[first][turned]
    for name in ("overlap", "peak"):
        oriented[name][turned] = pairs[name][turned, ::-1]
    return oriented
