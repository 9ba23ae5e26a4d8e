"""The seed policy: local maxima of the distance to the nearest edge."""

import edt
import numpy as np
from scipy import ndimage

from pathfinder_engine.ffn.model import FfnSpec

EDGE_BLUR_VOXELS = 49 / 6
EDGE_BELOW_AFFINITY = 180
PLATEAU_NOISE = 1e-4


def edges_of(image: np.ndarray, affinities: np.ndarray) -> np.ndarray:
    """Where the trunk sees a boundary or, without the trunk, where the gradient exceeds its own surroundings."""
    if len(affinities):
        return np.asarray(affinities[1:3].min(axis=0) < EDGE_BELOW_AFFINITY)
    gradient = ndimage.generic_gradient_magnitude(image, ndimage.sobel)
    return np.asarray(gradient > ndimage.gaussian_filter(gradient, EDGE_BLUR_VOXELS, mode="reflect"))


def find_seeds(spec: FfnSpec, edges: np.ndarray) -> np.ndarray:
    """(seed, 3) voxels in ascending z, y, x order."""
    voxel_size = np.divide(spec.voxel_size_nm, min(spec.voxel_size_nm))
    depth = edt.edt(~edges, anisotropy=voxel_size, black_border=not edges.any())
    uneven = depth + PLATEAU_NOISE * np.random.RandomState(42).random(edges.shape)
    highest = ndimage.maximum_filter(uneven, 2 * np.array(spec.seed_spacing) + 1)
    return np.argwhere((uneven == highest) & (depth > 0))
