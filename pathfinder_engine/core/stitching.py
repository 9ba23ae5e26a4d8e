"""Joins segmentations that were made window by window into one.

Each tile stores its window's segments, trimmed to the tile and one more plane on each high side, and numbered by
connected part. Two tiles thus both label one plane, where profiles that are each other's largest overlap are joined.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pathfinder_engine.core.blocks import BlockStore
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import components, count_overlaps, pack_labels, unpack_labels
from pathfinder_engine.core.table import Table, best_rows, concatenate, connected_groups
from pathfinder_engine.core.volume import Volume

# Of the smaller profile. Two that merely brush each other are not joined.
LEAST_SHARED = 0.5


def trimmed(labels: np.ndarray, window: Box, tile: Box) -> Table:
    return pack_labels(components(labels[tile.extend(1).intersect(window).slices_in(window)]))


def matching_labels(near: np.ndarray, far: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels, in two versions of one plane, of the profiles that match."""
    profiles = components(near), components(far)
    overlaps = count_overlaps(*profiles)
    here, there, shared = (column[(overlaps[0] > 0) & (overlaps[1] > 0)] for column in overlaps)
    mutual = np.intersect1d(best_rows(here, shared), best_rows(there, shared))
    labels, areas = [], []
    for plane, numbered, matched in zip((near, far), profiles, (here[mutual], there[mutual]), strict=True):
        _, firsts, counts = np.unique(np.r_[0, numbered.ravel()], return_index=True, return_counts=True)
        labels.append(plane.ravel()[firsts[matched] - 1])
        areas.append(counts[matched])
    enough = shared[mutual] >= LEAST_SHARED * np.minimum(*areas)
    return labels[0][enough], labels[1][enough]


@dataclass(frozen=True)
class Mosaic:
    """Trimmed tiles, and the seams between them. A part's provisional ID is its tile's number and its own."""

    tiles: BlockStore
    grid: Grid

    @property
    def seams(self) -> BlockStore:
        return replace(self.tiles, folder=self.tiles.folder / "seams")

    def seam_tile(self, tile: Box) -> Table:
        labels, first = unpack_labels(self.tiles.load(tile)), self._first_id(tile)
        own = first + np.arange(1, labels.max() + 1, dtype=np.uint64)
        links = [{"a": own, "b": own}]
        for axis in np.flatnonzero(np.less(tile.stop, self.tiles.box.stop)):
            corner = np.where(np.arange(3) == axis, tile.stop, tile.start)
            (neighbour,) = self.tiles.tiles(Box.of_shape((1, 1, 1), corner))
            beyond = unpack_labels(self.tiles.load(neighbour))
            near, far = matching_labels(labels.take([-1], axis), beyond.take([0], axis))
            links.append({"a": first + near, "b": self._first_id(neighbour) + far})
        return concatenate(links)

    def volume(self) -> Volume:
        """The whole segmentation, with IDs from 1."""
        return self.tiles.assembled(self._joined, self.grid, np.dtype(np.uint64))

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray]:
        links = self.seams.table()
        return connected_groups(links["a"], links["b"])

    @property
    def is_empty(self) -> bool:
        return not len(self._groups[0])

    def _joined(self, tile: Box) -> np.ndarray:
        packed, (provisional, group) = self.tiles.load(tile), self._groups
        first = np.searchsorted(provisional, self._first_id(tile))
        final = np.r_[0, 1 + group[first : first + packed["values"].max()]].astype(np.uint64)
        return unpack_labels(packed | {"values": final[packed["values"]]})

    def _first_id(self, tile: Box) -> np.uint64:
        return np.uint64(self.tiles.number_at(np.array(tile.start))) << np.uint64(32)
