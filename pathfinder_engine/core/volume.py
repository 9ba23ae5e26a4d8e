"""A volume is anything that can be read box by box."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathfinder_engine.core.geometry import Box, Grid, Int3, float3, int3
from pathfinder_engine.core.table import rows_by_key


@dataclass(frozen=True)
class Volume:
    """Voxels of `box` on `grid`. `fetch` is only asked for non-empty boxes inside `box`."""

    grid: Grid
    box: Box
    dtype: np.dtype
    fetch: Callable[[Box], np.ndarray]
    channels: tuple[int, ...] = ()

    @classmethod
    def of_array(cls, array: Any, grid: Grid, start: Int3 = (0, 0, 0)) -> "Volume":
        """Wrap anything that slices like a NumPy array; axes before the last three are channels."""
        box = Box.of_shape(array.shape[-3:], start)

        def fetch(wanted: Box) -> np.ndarray:
            return np.asarray(array[(..., *wanted.slices_in(box))])

        return cls(grid, box, np.dtype(array.dtype), fetch, tuple(array.shape[:-3]))

    def read(self, box: Box | None = None) -> np.ndarray:
        """The voxels of `box` (all by default), with zeros beyond the volume's edge. Do not write to the result."""
        box = box or self.box
        inside = box.intersect(self.box)
        if inside == box and box.voxels:
            return self.fetch(box)
        padded = np.zeros((*self.channels, *box.shape), self.dtype)
        if inside.voxels:
            padded[(..., *inside.slices_in(box))] = self.fetch(inside)
        return padded

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Volume":
        """A float32 view through a function of each voxel."""
        return replace(
            self, dtype=np.dtype(np.float32), fetch=lambda box: function(self.fetch(box)).astype(np.float32, copy=False)
        )

    def moved(self, start: Int3) -> "Volume":
        shift = np.subtract(self.box.start, start)
        box = Box.of_shape(self.box.shape, start)
        return replace(self, box=box, fetch=lambda part: self.fetch(Box.of_shape(part.shape, part.start + shift)))

    def rolled(self, axis: int) -> "Volume":
        """The same voxels with `axis` first, and the others following in cyclic order."""

        def turned(box: Box, by: int) -> Box:
            return Box(int3(np.roll(box.start, -by)), int3(np.roll(box.stop, -by)))

        def fetch(box: Box) -> np.ndarray:
            return self.fetch(turned(box, -axis)).transpose(np.roll(range(3), -axis))

        return Volume(Grid(float3(np.roll(self.grid.voxel_size_nm, -axis))), turned(self.box, axis), self.dtype, fetch)

    def values_at(self, voxels: np.ndarray, tile_shape: Int3 = (64, 256, 256)) -> np.ndarray:
        """The value at each row of `voxels`, or zero outside, reading each tile that holds some once."""
        values = np.zeros((*self.channels, len(voxels)), self.dtype)
        rows = np.flatnonzero(self.box.contains(voxels))
        counts = np.floor_divide(self.box.shape, tile_shape) + 1
        tiles = np.ravel_multi_index(tuple(((voxels[rows] - self.box.start) // tile_shape).T), tuple(counts))
        for members in (rows[own] for own in rows_by_key(tiles).values()):
            low = voxels[members].min(axis=0)
            box = Box.of_shape(voxels[members].max(axis=0) - low + 1, low)
            values[..., members] = self.read(box)[(..., *(voxels[members] - low).T)]
        return values


def finest_needed(pyramid: list[Volume], grid: Grid) -> Volume:
    """The coarsest level that is no coarser than `grid`, on axes where any level is that fine."""
    limit = np.maximum(grid.voxel_size_nm, pyramid[0].grid.voxel_size_nm) * 1.001
    return [level for level in pyramid if (level.grid.voxel_size_nm <= limit).all()][-1]
