"""TEASAR skeletons of supervoxels. Nodes are voxel centres in nm; pieces meet on the plane that two tiles share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import fastremap
import numpy as np

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, int3
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.settings import SkeletonSettings
from pathfinder_engine.core.table import Table, concatenate
from pathfinder_engine.core.tiled_shapes import TiledShapes
from pathfinder_engine.core.volume import Volume

_TEASAR_PATH_COST = {"pdrf_scale": 100_000, "pdrf_exponent": 4}


@dataclass(frozen=True)
class Skeleton:
    nodes_nm: np.ndarray
    edges: np.ndarray
    radii_nm: np.ndarray | None = None

    @cached_property
    def tips_nm(self) -> np.ndarray:
        return self.nodes_nm[np.bincount(self.edges.ravel(), minlength=len(self.nodes_nm)) <= 1]

    @property
    def edge_lengths_nm(self) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.nodes_nm[self.edges[:, 0]] - self.nodes_nm[self.edges[:, 1]], axis=1))

    @property
    def cable_nm(self) -> float:
        return float(self.edge_lengths_nm.sum())


def skeletonise_tile(
    settings: SkeletonSettings, labels: Volume, tile: Box, supervoxels: list[int] | None
) -> dict[int, Table]:
    import kimimaro  # Slow to import, and most processes only read the cache.

    box = tile.extend(1).intersect(labels.box)
    voxels = labels.read(box)
    numbers, ids = renumber(voxels if supervoxels is None else fastremap.mask_except(voxels, supervoxels))
    skeletons = kimimaro.skeletonize(
        numbers,
        teasar_params={"scale": settings.radius_scale, "const": settings.shortest_branch_nm, **_TEASAR_PATH_COST},
        anisotropy=labels.grid.voxel_size_nm,
        dust_threshold=0,
        fix_branching=False,
        progress=False,
    )
    return {
        int(ids[number]): {
            "voxels": (np.round(skeleton.vertices / labels.grid.voxel_size_nm) + box.start).astype(np.int32),
            "edges": skeleton.edges.astype(np.int32),
            "radii_nm": skeleton.radii.astype(np.float32),
        }
        for number, skeleton in skeletons.items()
        if len(skeleton.edges)
    }


class Skeletons(TiledShapes):
    def __init__(self, dataset: Dataset, settings: SkeletonSettings) -> None:
        self._bounds = _compute_unpadded_box(dataset)
        super().__init__(dataset, "skeletons", settings, partial(skeletonise_tile, settings))

    @property
    def labels(self) -> Volume:
        """Without the padding: TEASAR extends a skeleton to a face of the volume, but not to background."""
        labels = super().labels
        return replace(labels, box=labels.grid.cover(self._bounds, self.dataset.grid))

    def of(self, supervoxels: Iterable[int]) -> dict[int, Skeleton]:
        """Whole skeletons. A supervoxel too small to have one gets a single node."""
        grid = self.labels.grid
        skeletons = {}
        for supervoxel, pieces in self.pieces(supervoxels).items():
            if pieces:
                whole = stitch(pieces)
                skeletons[supervoxel] = Skeleton(grid.centre_nm(whole["voxels"]), whole["edges"], whole["radii_nm"])
            else:
                anchor_nm = np.array([self.dataset.anchor_nm(supervoxel)])
                skeletons[supervoxel] = Skeleton(anchor_nm, np.zeros((0, 2), np.int64))
        return skeletons


def _compute_unpadded_box(dataset: Dataset) -> Box:
    """Return the smallest box that holds the imaged region and every supervoxel."""
    if (imaged := dataset.model_input.region.box) == dataset.box:
        return imaged
    start, stop = dataset.index.start.min(axis=0), dataset.index.stop.max(axis=0)
    return Box(int3(np.minimum(imaged.start, start)), int3(np.maximum(imaged.stop, stop)))


def stitch(pieces: list[Table]) -> Table:
    """One skeleton, from its pieces in several tiles."""
    if len(pieces) == 1:
        return pieces[0]
    firsts, rows = np.cumsum([0, *(len(piece["voxels"]) for piece in pieces)]), concatenate(pieces)
    voxels, kept, merged = np.unique(rows["voxels"], axis=0, return_index=True, return_inverse=True)
    edges = merged[np.concatenate([piece["edges"] + first for piece, first in zip(pieces, firsts, strict=False)])]
    return {"voxels": voxels, "edges": np.unique(np.sort(edges, axis=1), axis=0), "radii_nm": rows["radii_nm"][kept]}
