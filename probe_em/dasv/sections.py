"""The volume as a stack of sections, and the crops of it that SAM 2 sees.

Isotropic volumes can be cut across any axis. Inside `Sections`, that axis comes first in every array and voxel.
"""

from dataclasses import dataclass

import fastremap
import numpy as np
from scipy import ndimage

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.volume import Volume

# Crops start on a lattice with this many steps to a side, so that neighbouring tips share their embeddings.
# It starts at the corner of the tissue, so that padding does not move the crops.
LATTICE_STEPS = 3


@dataclass(frozen=True)
class Sections:
    image: Volume
    labels: Volume
    axis: int

    @classmethod
    def across(cls, axis: int, image: Volume, labels: Volume) -> "Sections":
        return cls(image.rolled(axis), labels.rolled(axis), axis)

    @property
    def spacing_nm(self) -> float:
        return self.labels.grid.voxel_size_nm[0]

    def voxel_at(self, point_nm: np.ndarray) -> np.ndarray:
        return self.labels.grid.voxel_at(np.roll(point_nm, -self.axis))

    def window(self, voxel: np.ndarray, crop_nm: float, reach: int = 0) -> Box:
        """A crop round the voxel, with `reach` sections on either side. It slides to stay on the image."""
        bounds, sides = self.labels.box, np.array(self.labels.grid.voxels_spanning(crop_nm)[1:])
        step = np.maximum(sides // LATTICE_STEPS, 1)
        corner = np.round((voxel[1:] - bounds.start[1:] - sides / 2) / step) * step + bounds.start[1:]
        corner = np.maximum(np.minimum(corner, bounds.stop[1:] - sides), bounds.start[1:])
        return Box.of_shape((2 * reach + 1, *sides), (voxel[0] - reach, *corner))

    def frames(self, box: Box) -> np.ndarray:
        """The image, mirrored where the volume is narrower than the crop, and blank beyond its last sections."""
        _, height, width = np.minimum(box.shape, self.image.box.shape)
        seen = self.image.read(box)[:, :height, :width]
        return np.pad(seen, [(0, extra) for extra in np.subtract(box.shape, seen.shape)], mode="symmetric")


def mask_of(labels: np.ndarray, supervoxels: list[int]) -> np.ndarray:
    return np.asarray(fastremap.mask_except(np.array(labels, order="C"), supervoxels) != 0)


def profile_near(mask: np.ndarray, near_yx: np.ndarray) -> np.ndarray:
    """The connected part of a section's mask that comes nearest to a pixel."""
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    if count <= 1:
        return mask
    pixels = np.argwhere(parts)
    return np.asarray(parts == parts[tuple(pixels[np.square(pixels - near_yx).sum(axis=1).argmin()])])


def profile_under(mask: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """The connected part of a section's mask that has most of `cover`; empty if none has any."""
    parts, _ = ndimage.label(mask, np.ones((3, 3)))
    covered = np.bincount(parts.ravel(), (cover * mask).ravel())
    return np.asarray(mask & (parts == covered.argmax()))
