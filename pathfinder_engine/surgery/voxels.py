"""One supervoxel as a graph of its voxels, each with a measure of how far inside a neurite it lies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.table import Table, concatenate, take
from pathfinder_engine.core.volume import Volume

# A supervoxel is cut on the finest pyramid level that gives it at most this many voxels.
MOST_VOXELS = 150_000
BRIGHTEST = 0.5  # Above this grey level, all cytoplasm counts alike.
SMOOTHING_NM = 12.0
DEEPEST_NM = 100.0


@dataclass(frozen=True)
class VoxelGraph:
    grid: Grid
    voxels: np.ndarray  # In raster order.
    grey: np.ndarray  # In deviations of its section, from that section's mean.
    depth_nm: np.ndarray  # Below the supervoxel's surface, up to DEEPEST_NM.

    @classmethod
    def of(cls, dataset: Dataset, supervoxel: int, including_nm: np.ndarray) -> "VoxelGraph":
        """The voxels at some points are included even where a coarse level gives them to a neighbour."""
        volume_nm3 = dataset.volumes_nm3([supervoxel])[0]
        fitting = (it for it in dataset.segmentation if volume_nm3 <= MOST_VOXELS * it.grid.voxel_volume_nm3)
        labels = next(fitting, dataset.segmentation[-1])
        grid, image = labels.grid, dataset.standardised_image(labels.grid)
        included = grid.voxel_at(including_nm)

        def part(core: Box) -> Table:
            box = core.grow(grid.voxels_spanning(DEEPEST_NM)).intersect(labels.box)
            inside = labels.read(box) == np.uint64(supervoxel)
            inside[tuple((included[box.contains(included)] - box.start).T)] = True
            grey = ndimage.gaussian_filter(image.read(box), SMOOTHING_NM / np.array(grid.voxel_size_nm))
            depth_nm = np.minimum(ndimage.distance_transform_edt(inside, grid.voxel_size_nm), DEEPEST_NM)
            found = {"voxel": np.argwhere(inside) + box.start, "grey": grey[inside], "depth_nm": depth_nm[inside]}
            return take(found, core.contains(found["voxel"]))

        rows = concatenate(part(grid.cover(box, dataset.grid)) for box in dataset.index.piece_boxes(supervoxel))
        rows = take(rows, np.unique(_keys(rows["voxel"], rows["voxel"]), return_index=True)[1])
        return cls(grid, rows["voxel"], rows["grey"], rows["depth_nm"])

    @cached_property
    def points_nm(self) -> np.ndarray:
        return self.grid.centre_nm(self.voxels)

    def nodes_at(self, points_nm: np.ndarray) -> np.ndarray:
        return np.array([np.square(self.points_nm - point_nm).sum(axis=1).argmin() for point_nm in points_nm])

    @cached_property
    def edges(self) -> Table:
        """Each pair of nodes `a` and `b` that share a face, and the `length_nm` between their centres."""
        keys, parts = _keys(self.voxels, self.voxels), []
        for step, length_nm in zip(np.eye(3, dtype=int), self.grid.voxel_size_nm, strict=True):
            wanted = _keys(self.voxels + step, self.voxels)
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            (a,) = np.nonzero(keys[found] == wanted)
            parts.append({"a": a, "b": found[a], "length_nm": np.full(len(a), length_nm)})
        return concatenate(parts)

    def openness(self, affinities: Volume) -> np.ndarray:
        """For each edge, the lowest affinity along it, from 0 to 1."""
        first, second = (self.points_nm[self.edges[end]] for end in "ab")
        axis, half_voxel_nm = np.abs(second - first).argmax(axis=1), np.divide(affinities.grid.voxel_size_nm, 2)
        samples = int(np.ceil(np.max(np.divide(self.grid.voxel_size_nm, affinities.grid.voxel_size_nm)) - 0.01))
        # An affinity belongs to the face that lies half a voxel beyond its own voxel.
        along_nm = first + (second - first) * ((np.arange(samples) + 0.5) / samples)[:, None, None]
        voxels = affinities.grid.voxel_at(along_nm - np.eye(3)[axis] * half_voxel_nm).reshape(-1, 3)
        values = affinities.values_at(np.clip(voxels, affinities.box.start, np.subtract(affinities.box.stop, 1)))
        return np.asarray(values.reshape(-1, samples, len(axis))[axis, :, np.arange(len(axis))].min(axis=1) / 255)


def _keys(voxels: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Numbers in raster order, with room for one voxel beyond those of `frame`."""
    return np.asarray(np.ravel_multi_index(tuple((voxels - frame.min(axis=0)).T), tuple(np.ptp(frame, axis=0) + 2)))
