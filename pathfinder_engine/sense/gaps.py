"""What one of SENSE's masks says of the space between its supervoxel and those that it does not touch."""

from dataclasses import dataclass
from functools import cached_property

import cc3d
import numpy as np
from scipy.spatial import KDTree

from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.labels import face_neighbours

MOST_COMPARED = 200  # Voxels of a partner.
BRIDGE_LEVELS = (0.8, 0.5, 0.2)
LEAST_LEAD_VOXELS = 12
LEAD_SHARE = 0.65  # Of the way to where the mask leaves the view, so that the next view still holds the prompt.
STRAY_BELOW = 0.4  # A supervoxel of which the mask covers less is another neuron's.
STRAY_EXIT_SHARE = 0.7
INSIDE_RIM = (slice(2, -2), slice(3, -3), slice(3, -3))


@dataclass(frozen=True)
class Gaps:
    source: int
    numbers: np.ndarray
    mask: np.ndarray
    voxel_size_nm: Float3

    @cached_property
    def is_source(self) -> np.ndarray:
        return np.asarray(self.numbers == self.source)

    def to(self, partner: int) -> tuple[np.ndarray, float, float]:
        """The voxels that face each other, the source's first; their distance; and how high the mask stays between."""
        own = np.flatnonzero(self.numbers == partner)
        own = own[:: len(own) // MOST_COMPARED + 1]
        surface, tree = self._surface
        voxels = np.transpose(np.unravel_index(own, self.numbers.shape))
        points_nm, covered = voxels * self.voxel_size_nm, self.mask.ravel()[own]
        # The partner's nearest voxel, among those that the mask covers best. None beyond the best covered can win.
        distances_nm, facing = tree.query(
            points_nm, distance_upper_bound=tree.query(points_nm[covered.argmax()])[0] + 1
        )
        best = np.argmin(distances_nm / (covered + 0.01))
        near, far = surface[facing[best]], voxels[best]
        bridges = (level for level, parts in self._connected if parts[tuple(far)] == parts[tuple(near)])
        return np.array([near, far]), float(distances_nm[best]), next(bridges, 0.0)

    def lead(self) -> np.ndarray | None:
        """A centre from which to look further, if the mask leaves the view by a neurite that has no supervoxel."""
        is_masked = self.mask > 0.5
        masked, whole = (
            np.bincount(it, minlength=self.numbers.max() + 1) for it in (self.numbers[is_masked], self.numbers.ravel())
        )
        is_masked[INSIDE_RIM] = False
        exits = cc3d.connected_components(is_masked)[is_masked]
        there = self.numbers[is_masked]
        is_stray = (masked[there] < STRAY_BELOW * whole[there]) | (there == 0)
        sizes = np.bincount(exits, minlength=1)
        sizes *= np.bincount(exits, is_stray & (there != self.source), 1) > STRAY_EXIT_SHARE * sizes
        if sizes.max() < LEAST_LEAD_VOXELS:
            return None
        voxels = np.argwhere(is_masked)[exits == sizes.argmax()]
        centre = np.array(self.numbers.shape) // 2
        return np.asarray(centre + np.rint(LEAD_SHARE * (voxels.mean(axis=0) - centre)).astype(int))

    @cached_property
    def _surface(self) -> tuple[np.ndarray, KDTree]:
        is_outer = np.zeros_like(self.is_source)
        for low, high in face_neighbours():
            is_face = self.is_source[low] != self.is_source[high]
            is_outer[low] |= is_face
            is_outer[high] |= is_face
        voxels = np.transpose(np.unravel_index(np.flatnonzero(is_outer & self.is_source), is_outer.shape))
        return voxels, KDTree(voxels * self.voxel_size_nm, balanced_tree=False)

    @cached_property
    def _connected(self) -> list[tuple[float, np.ndarray]]:
        return [(level, cc3d.connected_components((self.mask > level) | self.is_source)) for level in BRIDGE_LEVELS]
