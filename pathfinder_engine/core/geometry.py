"""Boxes and grids. Every triple is z,y,x unless its name says otherwise.

Voxel indices are global: a volume's offset is the start of its box, and voxel `i` covers
`[i, i + 1) * voxel_size_nm`. A position in nm therefore means the same on every grid.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pathfinder_engine.core.errors import InputError

Int3 = tuple[int, int, int]
Float3 = tuple[float, float, float]

# Keeps a length that is a whole number of voxels from rounding to the next one.
_SLACK = 1e-6


def int3(values: Iterable[float]) -> Int3:
    first, second, third = values
    return int(first), int(second), int(third)


def float3(values: Iterable[float]) -> Float3:
    first, second, third = values
    return float(first), float(second), float(third)


@dataclass(frozen=True)
class Box:
    """The voxels from `start` up to, but not including, `stop`."""

    start: Int3
    stop: Int3

    def __post_init__(self) -> None:
        if min(self.shape) < 0:
            raise ValueError(f"box ends before it starts: {self.start} to {self.stop}")

    @classmethod
    def of_shape(cls, shape: Iterable[int], start: Iterable[int] = (0, 0, 0)) -> "Box":
        corner = int3(start)
        return cls(corner, int3(np.add(corner, int3(shape))))

    @classmethod
    def around(cls, centre: Iterable[int], shape: Int3) -> "Box":
        """A box of `shape` whose voxel at index `shape // 2` is `centre`."""
        return cls.of_shape(shape, (c - side // 2 for c, side in zip(centre, shape, strict=True)))

    @property
    def shape(self) -> Int3:
        return int3(high - low for low, high in zip(self.start, self.stop, strict=True))

    @property
    def voxels(self) -> int:
        depth, height, width = self.shape
        return depth * height * width

    @property
    def name(self) -> str:
        return "_".join(f"{low}-{high}" for low, high in zip(self.start, self.stop, strict=True))

    def grow(self, margin: ArrayLike) -> "Box":
        return Box(int3(np.subtract(self.start, margin)), int3(np.add(self.stop, margin)))

    def extend(self, margin: ArrayLike) -> "Box":
        """Grow on the high side only."""
        return Box(self.start, int3(np.add(self.stop, margin)))

    def intersect(self, other: "Box") -> "Box":
        start = int3(map(max, self.start, other.start))
        return Box(start, int3(map(max, start, map(min, self.stop, other.stop))))

    def contains(self, voxels: ArrayLike) -> np.ndarray:
        points = np.asarray(voxels)
        return np.asarray(((points >= self.start) & (points < self.stop)).all(axis=-1))

    def slices_in(self, outer: "Box") -> tuple[slice, slice, slice]:
        """Where this box lies in an array that holds `outer`."""
        z, y, x = (
            slice(low - origin, high - origin)
            for low, high, origin in zip(self.start, self.stop, outer.start, strict=True)
        )
        return z, y, x

    def tiles(self, shape: Int3, touching: "Box | None" = None) -> Iterator["Box"]:
        """Cut into tiles of at most `shape`, counted from `start`; optionally only those that meet a box."""
        wanted = self.intersect(touching or self)
        if not wanted.voxels:
            return
        corners = (
            range(low - (low - origin) % side, high, side)
            for origin, low, high, side in zip(self.start, wanted.start, wanted.stop, shape, strict=True)
        )
        for corner in itertools.product(*corners):
            yield Box.of_shape(shape, corner).intersect(self)

    def even_tile_shape(self, largest: Int3) -> Int3:
        """The tile shape, at most `largest`, that cuts this box into nearly equal parts."""
        counts = np.ceil(np.divide(self.shape, largest))
        return int3(np.ceil(np.divide(self.shape, counts)))


def box_inside(whole: Box, start: Int3, stop: Int3) -> Box:
    """A box that a user has named."""
    if not all(
        first <= low < high <= last for first, low, high, last in zip(whole.start, start, stop, whole.stop, strict=True)
    ):
        spans = ",".join(f"{low}:{high}" for low, high in zip(whole.start[::-1], whole.stop[::-1], strict=True))
        raise InputError(f"The box must hold voxels and lie inside the volume, which spans {spans}.")
    return Box(start, stop)


@dataclass(frozen=True)
class Grid:
    """Converts between voxel indices and nanometres."""

    voxel_size_nm: Float3

    @property
    def voxel_volume_nm3(self) -> float:
        return float(np.prod(self.voxel_size_nm))

    @property
    def is_isotropic(self) -> bool:
        """Near enough that a section across any axis looks like any other."""
        return max(self.voxel_size_nm) < 1.25 * min(self.voxel_size_nm)

    def centre_nm(self, voxels: ArrayLike) -> np.ndarray:
        return (np.asarray(voxels) + 0.5) * self.voxel_size_nm

    def corner_nm(self, voxels: ArrayLike) -> np.ndarray:
        return np.asarray(voxels) * np.asarray(self.voxel_size_nm)

    def voxel_at(self, points_nm: ArrayLike) -> np.ndarray:
        return np.floor(np.divide(points_nm, self.voxel_size_nm) + _SLACK).astype(np.int64)

    def voxels_spanning(self, length_nm: float) -> Int3:
        """How many voxels cover a length along each axis, rounded up."""
        return int3(np.ceil(np.divide(length_nm, self.voxel_size_nm) - _SLACK))

    def cover(self, box: Box, other: "Grid") -> Box:
        """The smallest box on this grid that holds `box` of the `other` grid."""
        ratio = np.divide(other.voxel_size_nm, self.voxel_size_nm)
        return Box(int3(np.floor(ratio * box.start + _SLACK)), int3(np.ceil(ratio * box.stop - _SLACK)))
