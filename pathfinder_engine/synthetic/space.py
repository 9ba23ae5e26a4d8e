"""The grid that tissue is generated on, distances across it, and smooth noise over it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pathfinder_engine.core.geometry import Grid, Int3

GRID = Grid((30.0, 18.0, 18.0))
SAMPLES_PER_NOISE_SCALE = 1.5


def distances_around(
    point_nm: np.ndarray, reach_nm: float, grid: Grid, shape: tuple[int, ...]
) -> tuple[tuple[slice, ...], np.ndarray]:
    """The part of a block within reach of a point along each axis, and its voxels' distances to the point in nm."""
    window, squares = [], []
    for at_nm, voxel_nm, side in zip(point_nm.tolist(), grid.voxel_size_nm, shape, strict=True):
        low, high = (min(max(round((at_nm + way * reach_nm) / voxel_nm), 0), side) for way in (-1, 1))
        window.append(slice(low, high))
        squares.append(np.square(np.arange(low, high, dtype=np.float32) * voxel_nm + (voxel_nm / 2 - at_nm)))
    z, y, x = squares
    return tuple(window), np.sqrt(z[:, None, None] + (y[:, None] + x))


@dataclass(frozen=True)
class Noise:
    """Draws smooth float32 fields of unit variance over a block."""

    shape: Int3
    rng: np.random.Generator
    coarse: bool = False  # Draw broad fields on a coarser grid and interpolate, which is much faster.

    def field(self, scale_nm: float) -> np.ndarray:
        sigma = scale_nm / np.array(GRID.voxel_size_nm)
        strides = np.maximum(sigma // SAMPLES_PER_NOISE_SCALE, 1).astype(int) if self.coarse else np.ones(3, int)
        samples = np.where(strides > 1, self.shape // strides + 2, self.shape)
        field = ndimage.gaussian_filter(self.rng.standard_normal(tuple(samples), np.float32), sigma / strides)
        field /= field.std()
        for axis in np.flatnonzero(strides > 1)[::-1]:
            field = _stretched(field, axis, strides[axis], self.shape[axis])
        return np.asarray(field)


def _stretched(field: np.ndarray, axis: int, stride: int, side: int) -> np.ndarray:
    below, past = np.divmod(np.arange(side), stride)
    stretched = np.diff(field, axis=axis).take(below, axis)
    stretched *= (past / stride).astype(np.float32).reshape(-1, *(1,) * (2 - axis))
    stretched += field.take(below, axis)
    return stretched
