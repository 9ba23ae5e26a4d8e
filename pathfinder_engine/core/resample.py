"""Views of a volume on another grid. A voxel's value never depends on the box through which it is read."""

import numpy as np

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.volume import Volume


def _source_positions(box: Box, grid: Grid, source: Volume) -> list[np.ndarray]:
    """Per axis, the centres of `box` in the source's voxels."""
    ratios = np.divide(grid.voxel_size_nm, source.grid.voxel_size_nm)
    return [
        np.clip((np.arange(box.start[axis], box.stop[axis]) + 0.5) * ratios[axis], low + 0.5, high - 0.5)
        for axis, (low, high) in enumerate(zip(source.box.start, source.box.stop, strict=True))
    ]


def resample_labels(source: Volume, grid: Grid) -> Volume:
    """Nearest-neighbour resampling."""
    if grid == source.grid:
        return source

    def fetch(box: Box) -> np.ndarray:
        indices = [np.floor(axis).astype(np.int64) for axis in _source_positions(box, grid, source)]
        needed = Box.of_shape([axis[-1] - axis[0] + 1 for axis in indices], [axis[0] for axis in indices])
        return source.read(needed)[np.ix_(*(axis - axis[0] for axis in indices))]

    return Volume(grid, grid.cover(source.box, source.grid), source.dtype, fetch)


def resample_image(source: Volume, grid: Grid, bounds: Box | None = None) -> Volume:
    """Linear resampling that averages over the new voxel where it is the larger.

    `bounds` is the result's box, by default the cover of the source's. It may exceed the source by one source voxel,
    in which the edge is repeated.
    """
    bounds = bounds or grid.cover(source.box, source.grid)
    if (grid, bounds) == (source.grid, source.box):
        return source
    widths = np.maximum(np.divide(grid.voxel_size_nm, source.grid.voxel_size_nm), 1)

    def fetch(box: Box) -> np.ndarray:
        needed = source.grid.cover(box, grid).grow(np.ceil(widths)).intersect(source.box)
        image = source.read(needed).astype(np.float32)
        for axis, positions in enumerate(_source_positions(box, grid, source)):
            centres = np.arange(needed.start[axis], needed.stop[axis]) + 0.5
            # The share of each source voxel that lies under the new voxel.
            weights = np.clip((widths[axis] + 1) / 2 - np.abs(positions[:, None] - centres), 0, 1)
            weights /= weights.sum(axis=1, keepdims=True)
            image = np.moveaxis(np.tensordot(weights.astype(np.float32), image, (1, axis)), 0, axis)
        return image

    return Volume(grid, bounds, np.dtype(np.float32), fetch)
