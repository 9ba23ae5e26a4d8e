"""Trims the supervoxels to the trunk's membranes, for SENSE and SHAPE to look at. The project's own never change."""

from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import pack_labels, renumber, unpack_labels
from pathfinder_engine.core.table import Table, concatenate, take
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.parts import Parts
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.pipeline.workspace import Affinities, Workspace

HALO = (10, 28, 28)
SMALLEST_STRAY_VOXELS = 30


class Trimming:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.grid = workspace, workspace.models.best(Trunk).network.grid
        self.affinities = Affinities(workspace, self.grid, True)
        self.store = workspace.supervoxel_store("trimmed", self.grid, self.affinities.store.key)

    def make(self) -> None:
        self.affinities.make()
        self.workspace.fill(self.store, self._trimmed_tile, "Trimming")

    @property
    def volume(self) -> Volume:
        return self.store.assembled(lambda tile: unpack_labels(self.store.load(tile)), self.grid, np.dtype(np.uint64))

    def seams(self) -> Table:
        """Each one's supervoxel `id`, a `point_nm` in its stray, its mean `affinity`, and the `stray_nm3`."""
        columns = ("id", "point_nm", "affinity", "stray_nm3")
        return concatenate({name: it[name] for name in columns} for it in map(self.store.load, self.store.tiles()))

    def _trimmed_tile(self, tile: Box) -> Table:
        halo = tile.grow(HALO).intersect(self.store.box)
        numbers, ids = renumber(self.workspace.dataset.labels_on(self.grid).read(halo))
        parts = Parts.of(numbers, self.affinities.clear_holes(self.affinities.volume).read(halo))
        seams = parts.seams(tile.slices_in(halo))
        seams = take(seams, parts.voxels[seams["b"]] >= SMALLEST_STRAY_VOXELS)
        return pack_labels(ids[parts.trimmed()[tile.slices_in(halo)]]) | {
            "id": ids[parts.owner[seams["b"]]],
            "point_nm": self.grid.centre_nm(seams["voxel_b"] + halo.start),
            "affinity": seams["affinity_sum"] / seams["faces"],
            "stray_nm3": parts.voxels[seams["b"]] * self.grid.voxel_volume_nm3,
        }


@dataclass(frozen=True)
class Outlines:
    """The supervoxels on a model's grid, trimmed or as they are."""

    workspace: Workspace
    grid: Grid
    trimming: Trimming | None = None

    @classmethod
    def best(cls, workspace: Workspace, grid: Grid) -> "Outlines":
        """Trimmed, if the settings ask for that and the model shares the trunk's grid."""
        if not workspace.settings.trimming.enabled or (trimming := Trimming(workspace)).grid != grid:
            return cls(workspace, grid)
        trimming.make()
        return cls(workspace, grid, trimming)

    @property
    def key(self) -> str | None:
        return self.trimming.store.key if self.trimming else None

    @property
    def volume(self) -> Volume:
        return self.trimming.volume if self.trimming else self.workspace.dataset.labels_on(self.grid)
