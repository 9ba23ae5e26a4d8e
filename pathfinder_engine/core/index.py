"""The segment index: each supervoxel's size, its box and one voxel inside it."""

import cc3d
import numpy as np

from pathfinder_engine.core.errors import NotFoundError
from pathfinder_engine.core.geometry import Box, int3
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.table import Table, concatenate, take


def index_block(labels: np.ndarray, box: Box) -> Table:
    """One row for each supervoxel in a block. `anchor` is its voxel nearest the centroid."""
    numbers, ids = renumber(labels)
    statistics = cc3d.statistics(numbers, no_slice_conversion=True)
    centroids = np.nan_to_num(statistics["centroids"]).astype(np.int32)
    positions: tuple[np.ndarray, ...] = np.indices(labels.shape, np.int32, sparse=True)
    squared = sum(np.square(positions[axis] - centroids[:, axis][numbers]) for axis in range(3))
    nearest = np.full(len(ids), np.iinfo(np.int64).max)
    np.minimum.at(nearest, numbers.ravel(), np.ravel(squared) * np.int64(labels.size) + np.arange(labels.size))
    anchors = np.stack(np.unravel_index(nearest[1:] % labels.size, labels.shape), axis=1)
    bounds = statistics["bounding_boxes"][1:].astype(np.int64)
    return {
        "id": ids[1:],
        "voxels": statistics["voxel_counts"][1:].astype(np.int64),
        "start": bounds[:, 0::2] + box.start,
        "stop": bounds[:, 1::2] + 1 + box.start,
        "anchor": anchors + box.start,
    }


class SegmentIndex:
    """Columns with one row per supervoxel, in order of ID, gathered from the rows of all blocks."""

    def __init__(self, pieces: Table) -> None:
        self.pieces = take(pieces, np.argsort(pieces["id"], kind="stable"))
        ids, voxels = self.pieces["id"], self.pieces["voxels"]
        firsts = np.flatnonzero(np.r_[True, ids[1:] != ids[:-1]])
        self.ids = ids[firsts]
        self._piece_bounds = np.append(firsts, len(pieces["id"]))
        self.voxels = np.add.reduceat(self.pieces["voxels"], firsts)
        self.start = np.minimum.reduceat(self.pieces["start"], firsts)
        self.stop = np.maximum.reduceat(self.pieces["stop"], firsts)
        largest = np.flatnonzero(voxels == np.repeat(np.maximum.reduceat(voxels, firsts), np.diff(self._piece_bounds)))
        self.anchor = self.pieces["anchor"][largest[np.searchsorted(largest, firsts)]]

    def replacing(self, removed: np.ndarray, added: Table) -> "SegmentIndex":
        pieces = concatenate([self.pieces, added])
        return SegmentIndex(take(pieces, ~np.isin(pieces["id"], removed)))

    def __contains__(self, supervoxel: int) -> bool:
        row = np.searchsorted(self.ids, np.uint64(supervoxel))
        return bool(row < len(self.ids) and int(self.ids[row]) == supervoxel)

    def rows(self, ids: np.ndarray | list[int]) -> np.ndarray:
        wanted = np.asarray(ids, np.uint64)
        rows = np.minimum(np.searchsorted(self.ids, wanted), len(self.ids) - 1)
        if len(unknown := wanted[self.ids[rows] != wanted]):
            if unknown[0] == 0:
                raise NotFoundError("ID 0 is the background, not a segment.")
            raise NotFoundError(f"This project has no supervoxel {unknown[0]}.")
        return rows

    def row(self, supervoxel: int) -> int:
        return int(self.rows([supervoxel])[0])

    def get_block_rows(self, supervoxel: int) -> Table:
        """Return the rows of `pieces` for `supervoxel`: one for each block that it occupies."""
        row = self.row(supervoxel)
        return take(self.pieces, np.arange(self._piece_bounds[row], self._piece_bounds[row + 1]))

    def piece_boxes(self, supervoxel: int) -> list[Box]:
        """Boxes that together hold the supervoxel; far tighter than one box round a long axon."""
        row = self.row(supervoxel)
        pieces = range(self._piece_bounds[row], self._piece_bounds[row + 1])
        return [Box(int3(self.pieces["start"][piece]), int3(self.pieces["stop"][piece])) for piece in pieces]
