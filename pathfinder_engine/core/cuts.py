"""Cuts through supervoxels. The stored voxels never change: an overlay shows a cut one as two new IDs."""

import hashlib
import itertools
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import fastremap
import numpy as np
from safetensors import safe_open
from scipy.spatial import KDTree

from pathfinder_engine.core.blocks import fingerprint
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, Float3, Grid, float3
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.index import SegmentIndex
from pathfinder_engine.core.table import Table, concatenate
from pathfinder_engine.core.volume import Volume

PIECE = "piece."  # Starts the names of the columns that index the two sides, as IDs 1 and 2.
# The IDs of the children of cuts. They exceed every int64, and so every narrower label type and every CAVE ID.
CHILD_IDS = range(18_000_000_000_000_000_000, 18_400_000_000_000_000_000)


@dataclass(frozen=True, slots=True)
class Cut:
    parent: int
    children: Pair  # Side 0, then side 1.
    seam_nm: Float3  # Amid the surface between them.
    file: str  # The partition, from the dataset's folder.


def compute_partition_digest(path: Path) -> str:
    """Return a digest of the partition file at `path`, which identifies the geometry of both children."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]


def allocate_child_ids(parent: int, partition_digest: str, *used_ids: Container[int] | SegmentIndex) -> Pair:
    """Return two consecutive IDs from `CHILD_IDS` that are in none of `used_ids`.

    They are derived from the cut instead of from a counter, so that a different cut gets different IDs in a restored
    database or in another project too.
    """
    offsets = (int(fingerprint(parent, partition_digest, attempt), 16) for attempt in itertools.count())
    first_ids = (CHILD_IDS[offset % len(CHILD_IDS) // 2 * 2] for offset in offsets)
    first_id = next(it for it in first_ids if not any(it in ids or it + 1 in ids for ids in used_ids))
    return first_id, first_id + 1


class Partition:
    """Divides all of space, so that it serves every pyramid level: a point takes the side of the nearest voxel."""

    def __init__(self, table: Table) -> None:
        """`voxel` is in raster order on a grid of `voxel_size_nm`, and `side` is 0 or 1 for each."""
        self._grid, self._voxels, self._sides = Grid(float3(table["voxel_size_nm"])), table["voxel"], table["side"]
        self._box = Box.of_shape(np.ptp(self._voxels, axis=0) + 1, self._voxels.min(axis=0))
        self._keys = self._keys_of(self._voxels)
        self.larger_side = int(self._sides.mean() > 0.5)

    def sides_at(self, points_nm: np.ndarray) -> np.ndarray:
        voxels = self._grid.voxel_at(points_nm)
        rows = np.minimum(np.searchsorted(self._keys, self._keys_of(voxels)), len(self._keys) - 1)
        if (missed := (self._voxels[rows] != voxels).any(axis=1)).any():
            rows[missed] = self._tree.query(points_nm[missed])[1]
        return np.asarray(self._sides[rows])

    def side_at(self, point_nm: Float3) -> int:
        return int(self.sides_at(np.array([point_nm]))[0])

    def _keys_of(self, voxels: np.ndarray) -> np.ndarray:
        return np.asarray(np.ravel_multi_index(tuple((voxels - self._box.start).T), self._box.shape, mode="clip"))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._grid.centre_nm(self._voxels), balanced_tree=False)


def _columns(path: Path, is_wanted: Callable[[str], bool]) -> Table:
    with safe_open(path, "numpy") as stored:
        return {name.removeprefix(PIECE): stored.get_tensor(name) for name in filter(is_wanted, stored.keys())}


@lru_cache(maxsize=64)
def partition_at(path: Path) -> Partition:
    return Partition(_columns(path, lambda name: not name.startswith(PIECE)))


@lru_cache(maxsize=100_000)
def _pieces(folder: Path, cut: Cut) -> Table:
    pieces = _columns(folder / cut.file, lambda name: name.startswith(PIECE))
    return pieces | {"id": np.array(cut.children, np.uint64)[pieces["id"] - 1]}


def load_child_index(directory: Path, cut: Cut) -> SegmentIndex:
    """Return the index of the two children of `cut`, whose file is relative to the dataset's `directory`."""
    return SegmentIndex(_pieces(directory, cut))


class CutDataset(Dataset):
    def __init__(self, base: Dataset, cuts: Iterable[Cut]) -> None:
        super().__init__(base.folder)
        self.base, self.cuts = base, {cut.parent: cut for cut in cuts}
        self.cut_by_child = {child: cut for cut in self.cuts.values() for child in cut.children}
        self.made_by_cuts = frozenset(self.cut_by_child)

    def __reduce__(self) -> tuple[Any, ...]:
        return with_cuts, (self.base, tuple(self.cuts.values()))

    @cached_property
    def image(self) -> list[Volume]:
        return self.base.image

    @cached_property
    def segmentation(self) -> list[Volume]:
        return [self._overlaid(level) for level in self.base.segmentation]

    @cached_property
    def index(self) -> SegmentIndex:
        added = concatenate(_pieces(self.folder, cut) for cut in self.cuts.values())
        return self.base.index.replacing(np.array(list(self.cuts), np.uint64), added)

    def _overlaid(self, level: Volume) -> Volume:
        def fetch(box: Box) -> np.ndarray:
            labels = level.fetch(box)
            waiting = list(self.cuts.keys() & fastremap.unique(labels).tolist())
            labels = labels.copy() if waiting else labels
            while waiting:
                cut = self.cuts[waiting.pop()]
                voxels = np.argwhere(labels == np.uint64(cut.parent))
                sides = partition_at(self.folder / cut.file).sides_at(level.grid.centre_nm(voxels + box.start))
                labels[tuple(voxels.T)] = np.array(cut.children, np.uint64)[sides]
                waiting += self.cuts.keys() & cut.children
            return labels

        return replace(level, fetch=fetch)


def compute_supervoxel_key(dataset: Dataset, supervoxel: int) -> str:
    """Return the cache key of the voxels of `supervoxel`: its ID and, for a child, a digest of the cuts that made it.

    The ID alone is ambiguous, because stored projects hold sequential child IDs, which a restored database reused.
    """
    if isinstance(dataset, CutDataset) and (cut := dataset.cut_by_child.get(supervoxel)):
        return f"{supervoxel}-{fingerprint(compute_supervoxel_key(dataset, cut.parent), Path(cut.file).stem)}"
    return str(supervoxel)


@lru_cache(maxsize=4)
def with_cuts(base: Dataset, cuts: tuple[Cut, ...]) -> Dataset:
    return CutDataset(base, cuts) if cuts else base
