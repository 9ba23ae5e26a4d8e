"""Detects padding: the constant fill around the imaged region of a volume.

The imaged region is a bounding box, less the margins that alignment leaves inside it when it shifts, rotates or warps
sections. A margin is the number of padding voxels between one side of the box and the tissue, for each section and
each row or column. Detection reads only the padding and the blocks next to it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pathfinder_engine.core.geometry import Box, Grid, int3
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.volume import Volume

# The axis that each side of a section is normal to, and the direction from that side into the section.
SIDES = {"top": (1, 1), "bottom": (1, -1), "left": (2, 1), "right": (2, -1)}
SCAN_SECTION_COUNT, SCAN_WIDTH, SCAN_DEPTH = 64, 1024, 64
# Lengths of a constant segment of a side, in voxels: to count as padding, and to identify a fill value.
MIN_SEGMENT_LENGTH, MIN_EVIDENCE_LENGTH = 8, 24
# Saturated tissue is constant too, but it covers little of the sides, and its boundary is irregular.
MIN_PERIMETER_FRACTION, MIN_STRAIGHT_FRACTION, MIN_STRAIGHT_COUNT = 0.3, 0.95, 40
# Interpolation blends the fill value into this many voxels of tissue.
BLEND_WIDTH = 1
# A shallower gap in one section is alignment jitter, and crossing it at the edge of the tissue joins wrong neurites.
MIN_TEAR_DEPTH_NM = 750.0
PATCH_SIDE_NM, MAX_PATCH_COUNT = 1500.0, 1000
# In a patch of EM, at least this fraction of the voxels differ from their neighbor along x.
MIN_TEXTURE_FRACTION = 0.2


@dataclass(frozen=True)
class ImagedRegion:
    """The voxels of a volume that are not padding, on its full-resolution `grid`."""

    grid: Grid
    box: Box
    margins: Table  # A (section, row or column) array for each of `SIDES`. Empty if the region fills `box`.

    def compute_padding_mask(self, grid: Grid, box: Box) -> np.ndarray:
        """Return which voxels of `box` on `grid` overlap a margin. Margins continue beyond the region's box."""
        mask = np.zeros(box.shape, bool)
        if not self.margins:
            return mask
        spans = [self._compute_spans(grid, box, axis) for axis in range(3)]
        for side, (axis, direction) in SIDES.items():
            margin = _pool_maximum(_pool_maximum(self.margins[side], *spans[0]).T, *spans[3 - axis]).T
            starts, stops = spans[axis]
            depths = starts if direction > 0 else self.box.shape[axis] - stops
            mask |= np.expand_dims(depths, (0, 3 - axis)) < np.expand_dims(margin, axis)
        return mask

    def clear_margins(self, volume: Volume) -> Volume:
        """Return a view of `volume`, on any grid, that is 0 in the margins."""
        if not self.margins:
            return volume
        return replace(volume, fetch=lambda box: volume.fetch(box) * ~self.compute_padding_mask(volume.grid, box))

    def crop_volume(self, volume: Volume) -> Volume:
        """Return a view of `volume`, on any grid, that ends at the region's box and is 0 in the margins."""
        return self.clear_margins(replace(volume, box=volume.grid.cover(self.box, self.grid).intersect(volume.box)))

    def close_section_gaps(self) -> "ImagedRegion":
        """Return the region without the tears: margins far deeper than those of both adjacent sections."""
        margins = {}
        for side, margin in self.margins.items():
            extended = np.pad(margin, ((1, 1), (0, 0)), mode="edge")
            adjacent = np.maximum(extended[:-2], extended[2:])
            is_tear = margin - adjacent > self.grid.voxels_spanning(MIN_TEAR_DEPTH_NM)[SIDES[side][0]]
            margins[side] = np.where(is_tear, adjacent, margin)
        return replace(self, margins=margins)

    def compute_bounds_nm(self, points_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two (point, 3) arrays: where the region starts and stops along z, y and x through each point."""
        voxels = np.clip(self.grid.voxel_at(points_nm) - self.box.start, 0, np.subtract(self.box.shape, 1))
        low, high = np.zeros((2, *voxels.shape))
        for side, margin in self.margins.items():
            axis, direction = SIDES[side]
            (low if direction > 0 else high)[:, axis] = margin[voxels[:, 0], voxels[:, 3 - axis]]
        return self.grid.corner_nm(self.box.start + low), self.grid.corner_nm(self.box.stop - high)

    def contains_points(self, points_nm: np.ndarray) -> np.ndarray:
        low_nm, high_nm = self.compute_bounds_nm(points_nm)
        return np.asarray(((points_nm >= low_nm) & (points_nm < high_nm)).all(axis=1))

    def _compute_spans(self, grid: Grid, box: Box, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop, relative to the region's box, of the voxels under each voxel of `box`."""
        ratio, size = grid.voxel_size_nm[axis] / self.grid.voxel_size_nm[axis], self.box.shape[axis]
        edges = (np.arange(box.start[axis], box.stop[axis] + 1) * ratio).round(6) - self.box.start[axis]
        return np.floor(edges[:-1]).clip(0, size - 1).astype(int), np.ceil(edges[1:]).clip(1, size).astype(int)


def _pool_maximum(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the maximum over each span of rows. Consecutive spans share at most one row."""
    return np.asarray(np.maximum(np.maximum.reduceat(values[: stops[-1]], starts), values[stops - 1]))


class _SideScan(NamedTuple):
    """(section, row or column) arrays for one side."""

    values: np.ndarray  # The outermost voxel.
    depths: np.ndarray  # The length of the run of that value, into the section.


def detect_imaged_region(image: Volume) -> ImagedRegion | None:
    """Return the region of `image` that is not padding, or None if every section is constant.

    Constant planes are removed first, so the margins do not depend on what surrounds the bounding box.
    """
    box = image.box
    while box.voxels:
        scans = {side: _scan_side(image, box, *SIDES[side]) for side in SIDES}
        is_blank = (scans["top"].depths == box.shape[1]).all(1) & (scans["left"].depths == box.shape[2]).all(1)
        if is_blank.all():
            break
        sections = np.flatnonzero(~is_blank)
        scans = {side: _SideScan(scan.values[sections], scan.depths[sections]) for side, scan in scans.items()}
        cropped = _crop_constant_planes(box, scans, sections)
        if cropped == box:
            # A lost section takes the margins of the section before it.
            rows = np.cumsum(~is_blank) - 1
            margins = {side: margin[rows] for side, margin in _find_margins(scans).items()}
            region = ImagedRegion(image.grid, box, margins)
            return region if _has_texture(image, region) else ImagedRegion(image.grid, image.box, {})
        box = cropped
    return None


def sample_patches(image: Volume) -> Iterator[Box]:
    """Yield disjoint single-section boxes in a seeded random order."""
    shape = image.box.even_tile_shape((1, *image.grid.voxels_spanning(PATCH_SIDE_NM)[1:]))
    counts = int3(np.ceil(np.divide(image.box.shape, shape)))
    total = int(np.prod(counts))
    for index in np.random.default_rng(0).choice(total, min(total, MAX_PATCH_COUNT), replace=False):
        start = np.multiply(np.unravel_index(index, counts), shape) + image.box.start
        yield Box.of_shape(shape, start).intersect(image.box)


def _has_texture(image: Volume, region: ImagedRegion) -> bool:
    """Return False for a piecewise constant image, such as a mask or a drawing, whose background is not padding."""
    for box in sample_patches(replace(image, box=region.box)):
        patch, is_imaged = image.read(box), ~region.compute_padding_mask(image.grid, box)
        differs = (patch[..., 1:] != patch[..., :-1])[is_imaged[..., 1:] & is_imaged[..., :-1]]
        if differs.sum() > MIN_TEXTURE_FRACTION * differs.size:
            return True
    return False


def _scan_side(image: Volume, box: Box, axis: int, direction: int) -> _SideScan:
    shape = (box.shape[0], box.shape[3 - axis])
    scan = _SideScan(np.zeros(shape, image.dtype), np.zeros(shape, np.int32))
    strip_shape, block_shape = [SCAN_SECTION_COUNT, SCAN_WIDTH, SCAN_WIDTH], list(box.shape)
    strip_shape[axis], block_shape[axis] = box.shape[axis], SCAN_DEPTH
    for strip in box.tiles(int3(strip_shape)):
        slices = strip.slices_in(box)
        values, depths = (array[slices[0], slices[3 - axis]] for array in scan)
        is_running = np.ones(values.shape, bool)
        for index, block in enumerate(list(strip.tiles(int3(block_shape)))[::direction]):
            planes = np.moveaxis(image.read(block), axis, 0)[::direction]
            if index == 0:
                values[...] = planes[0]
            for plane in planes:
                is_running &= plane == values
                depths += is_running
            if not is_running.any():
                break
    return scan


def _crop_constant_planes(box: Box, scans: dict[str, _SideScan], sections: np.ndarray) -> Box:
    """Shrink `box` to the span of `sections`, and past the rows and columns that are constant in each of them."""
    low, high = [sections[0], 0, 0], [box.shape[0] - 1 - sections[-1], 0, 0]
    for side, (values, depths) in scans.items():
        if values.shape[1] >= MIN_SEGMENT_LENGTH and (values == values[:, :1]).all():
            axis, direction = SIDES[side]
            (low if direction > 0 else high)[axis] = depths.min()
    start = np.add(box.start, low)
    return Box(int3(start), int3(np.maximum(start, np.subtract(box.stop, high))))


def _find_margins(scans: dict[str, _SideScan]) -> Table:
    segment_lengths = {side: _measure_segments(scan.values) for side, scan in scans.items()}
    fill_values = _find_fill_values(scans, segment_lengths)
    if not len(fill_values):
        return {}
    return {
        side: (depths + BLEND_WIDTH) * (np.isin(values, fill_values) & (segment_lengths[side] >= MIN_SEGMENT_LENGTH))
        for side, (values, depths) in scans.items()
    }


def _measure_segments(values: np.ndarray) -> np.ndarray:
    """Return the length of the constant segment of its row that each element belongs to."""
    is_first = np.ones(values.shape, bool)
    is_first[:, 1:] = values[:, 1:] != values[:, :-1]
    lengths = np.diff(np.flatnonzero(is_first), append=values.size)
    return lengths.astype(np.int32).repeat(lengths).reshape(values.shape)


def _find_fill_values(scans: dict[str, _SideScan], segment_lengths: Table) -> np.ndarray:
    """Return the values that span a whole side, cover much of the perimeter, or bound the tissue in straight lines."""
    spanning, candidates, is_straight = [], [], []
    for side, (values, depths) in scans.items():
        is_evidence = segment_lengths[side] >= MIN_EVIDENCE_LENGTH
        spanning.append(values[is_evidence & (segment_lengths[side] == values.shape[1])])
        is_interior = is_evidence[:, 1:-1] & (values[:, :-2] == values[:, 2:])
        candidates.append(values[:, 1:-1][is_interior])
        is_straight.append(np.abs(np.diff(depths, 2)[is_interior]) <= 1)
    distinct, groups, counts = np.unique(np.concatenate(candidates), return_inverse=True, return_counts=True)
    straight_counts = np.bincount(groups, np.concatenate(is_straight))
    is_fill = straight_counts >= np.maximum(MIN_STRAIGHT_FRACTION * counts, MIN_STRAIGHT_COUNT)
    is_fill |= counts >= MIN_PERIMETER_FRACTION * sum(scan.values.size for scan in scans.values())
    return np.union1d(np.concatenate(spanning), distinct[is_fill])
