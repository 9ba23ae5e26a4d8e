"""How much neurite each supervoxel would add to its neuron.

Skeletons overstate that for ragged pieces and for those inside a thick dendrite. So a supervoxel counts as a tube with
its volume and its free surface, which is what it shares with other neurons.
"""

import numpy as np

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.table import Table

THINNEST_RADIUS_NM = 60.0
SHORTEST_NM = 10.0
# Where the segmentation leaves its surroundings unlabelled, a supervoxel still has this share of a ball's surface.
LEAST_FREE_SHARE = 0.15


def neurite_lengths_nm(pairs: Table, face_nm2: float, dataset: Dataset, crumb_nm3: float) -> np.ndarray:
    """By row of the index; 0 for a crumb. `pairs` are all that touch, with their `faces` and `probability`."""
    index = dataset.index
    volumes_nm3 = index.voxels * dataset.grid.voxel_volume_nm3
    shared_nm2 = np.tile(pairs["faces"] * (1 - pairs["probability"]) * face_nm2, 2)
    free_nm2 = np.bincount(index.rows(np.r_[pairs["a"], pairs["b"]]), shared_nm2, len(index.ids))
    free_nm2 = np.maximum(free_nm2, LEAST_FREE_SHARE * np.cbrt(36 * np.pi * np.square(volumes_nm3)))
    radii_nm = np.maximum(2 * volumes_nm3 / free_nm2, THINNEST_RADIUS_NM)
    return np.where(volumes_nm3 < crumb_nm3, 0, np.maximum(free_nm2 / (2 * np.pi * radii_nm), SHORTEST_NM))


def typical_lengths_nm(volumes_nm3: np.ndarray) -> np.ndarray:
    """From the volume alone, for supervoxels whose contacts have not been judged. Larger ones are also thicker."""
    return np.asarray(np.maximum(500 * (volumes_nm3 / 2e7) ** 0.6, SHORTEST_NM))
