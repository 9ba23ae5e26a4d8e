"""Watershed on the trunk's affinities: labels spread from inside neurites, through the most open voxels first."""

import numpy as np

from pathfinder_engine.core.labels import components, grow_labels

SMALLEST_SEED_VOXELS = 5
# A level of mean affinity, and how many voxels labels spread at it.
_FLOODING = ((200, 3), (140, 3), (80, 2), (30, 2), (0, 2))


def interior(affinities: np.ndarray) -> np.ndarray:
    """How surely each voxel is joined to its next neighbours, from 0 to 255."""
    return np.asarray(affinities[:3].min(axis=0))


def flooded(
    labels: np.ndarray, affinities: np.ndarray, most_steps: int = 3, within: np.ndarray | None = None
) -> np.ndarray:
    openness = affinities[:3].mean(axis=0, dtype=np.float32)
    for level, steps in _FLOODING:
        labels = grow_labels(labels, min(steps, most_steps), openness >= level, within)
    return labels


def watershed(seeded: np.ndarray, affinities: np.ndarray) -> np.ndarray:
    """One fragment for each connected part of each value of `seeded`."""
    return flooded(components(seeded, SMALLEST_SEED_VOXELS), affinities)
