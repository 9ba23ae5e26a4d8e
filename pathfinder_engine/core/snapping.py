"""Moves points that a model has named, on its own grid, into the supervoxels that they are about."""

import numpy as np

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.labels import nearest_voxel_of

RADII_NM = (60.0, 240.0, 1000.0)


def points_inside(dataset: Dataset, supervoxels: np.ndarray, points_nm: np.ndarray) -> np.ndarray:
    """The centre of each supervoxel's full-resolution voxel nearest to its point or, failing that, of its anchor."""
    labels = dataset.segmentation[0]
    voxels = labels.grid.voxel_at(points_nm)
    for row in np.flatnonzero(labels.values_at(voxels) != supervoxels):
        supervoxel = int(supervoxels[row])
        found = (nearest_voxel_of(labels, supervoxel, points_nm[row], radius_nm) for radius_nm in RADII_NM)
        voxels[row] = next((it for it in found if it is not None), dataset.index.anchor[dataset.index.row(supervoxel)])
    return labels.grid.centre_nm(voxels)
