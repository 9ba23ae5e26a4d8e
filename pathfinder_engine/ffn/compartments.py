"""What the semantic classes change in a window's segmentation. `classes` is a class number for each voxel."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import count_overlaps
from pathfinder_engine.core.morphology import NODE_SPACING_NM, spaced_nodes
from pathfinder_engine.core.settings import ClassSettings, SkeletonSettings
from pathfinder_engine.core.skeletons import skeletonise_tile
from pathfinder_engine.core.table import main_values
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.consensus import consensus

# A segment is partitioned only if at least this many voxels lie in a second compartment.
SMALLEST_COMPARTMENT_VOXELS = 500


def _main_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return main_values(*count_overlaps(labels, classes), int(labels.max()) + 1)


def of_classes(labels: np.ndarray, classes: np.ndarray, wanted: list[int], smallest_voxels: int = 1) -> np.ndarray:
    """Only the segments that are large enough and whose dominant class is wanted."""
    kept = np.isin(_main_classes(labels, classes), wanted) & (np.bincount(labels.ravel()) >= smallest_voxels)
    return np.where(kept[labels], labels, np.uint32(0))


def overlaid(top: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.where(top > 0, top + below.max(), below)


def consensus_holding_back(
    runs: Sequence[Sequence[np.ndarray]], classes: np.ndarray, names: ClassSettings, smallest_voxels: int
) -> np.ndarray:
    """The consensus of each checkpoint's runs, the best checkpoint's first.

    Thick, sparse things seldom merge, so myelinated axons stay as in the first run, and somas as in the best
    checkpoint's own consensus.
    """
    best = consensus(runs[0], smallest_voxels)
    labels = consensus([best, *(run for others in runs[1:] for run in others)], smallest_voxels)
    labels = overlaid(of_classes(best, classes, names.numbers("soma")), labels)
    return overlaid(of_classes(runs[0][0], classes, names.numbers("myelin")), labels)


def partitioned(
    labels: np.ndarray, classes: np.ndarray, names: ClassSettings, skeletons: SkeletonSettings, grid: Grid
) -> np.ndarray:
    """Cut somas and myelinated stretches from their neurites, along the Voronoi cells of skeleton nodes."""
    compartment_of = np.zeros(256, np.uint32)
    compartment_of[names.numbers("soma")], compartment_of[names.numbers("myelin")] = 1, 2
    compartments = compartment_of[classes]
    segment, _, voxels = count_overlaps(labels, compartments)
    mixed = np.flatnonzero(np.bincount(segment[voxels >= SMALLEST_COMPARTMENT_VOXELS]) > 1).tolist()
    cut = labels * np.uint32(3)
    if not any(mixed):
        return cut
    whole = Box.of_shape(labels.shape)
    for number, skeleton in skeletonise_tile(skeletons, Volume.of_array(labels, grid), whole, mixed).items():
        own = np.nonzero(labels == number)
        nodes = KDTree(spaced_nodes(grid.centre_nm(skeleton["voxels"]), NODE_SPACING_NM))
        cell = nodes.query(grid.centre_nm(np.stack(own, axis=1)))[1]
        cut[own] += _main_classes(cell, compartments[own])[cell]
    return cut
