"""Proposes the seeds of a cut at a merger flag."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, Float3, float3
from pathfinder_engine.core.stages import stored_affinities
from pathfinder_engine.learning.parts import Parts
from pathfinder_engine.learning.watershed import interior
from pathfinder_engine.surgery.voxels import BRIGHTEST, VoxelGraph

FLAG_SPREAD_NM = 600.0
VIEW_NM = 900.0
SEEDS_PROPOSED = 5
SMALLEST_PART_VOXELS = 20


def proposed_seeds(dataset: Dataset, supervoxel: int, flag_nm: Float3) -> list[list[Float3]]:
    """Seeds on both sides of the membrane at a flag or, without one, in two bright cores. The larger side is first."""
    seeds = []
    for points_nm in _either_side(dataset, supervoxel, flag_nm) or _bright_cores(dataset, supervoxel, flag_nm):
        points_nm = points_nm[
            dataset.segmentation[0].values_at(dataset.grid.voxel_at(points_nm)) == np.uint64(supervoxel)
        ]
        if not len(points_nm):
            return []
        chosen = [int(np.square(points_nm - flag_nm).sum(axis=1).argmin())]
        for _ in range(SEEDS_PROPOSED - 1):
            chosen.append(int(KDTree(points_nm[chosen]).query(points_nm)[0].argmax()))
        seeds.append([float3(point_nm) for point_nm in points_nm[list(dict.fromkeys(chosen))]])
    return seeds


def _either_side(dataset: Dataset, supervoxel: int, flag_nm: Float3) -> list[np.ndarray]:
    """Points well inside the part that holds the flag, and inside the larger parts round it."""
    if (affinities := stored_affinities(dataset)) is None:
        return []
    grid, flag = affinities.grid, affinities.grid.voxel_at(flag_nm)
    box = Box.around(flag, (1, 1, 1)).grow(grid.voxels_spanning(VIEW_NM)).intersect(affinities.box)
    is_inside = dataset.labels_on(grid).read(box) == np.uint64(supervoxel)
    parts = Parts.of(is_inside.astype(np.uint32), affinities.read(box))
    seams = parts.seams()
    if not (sizes := parts.voxels[seams["b"]]).max(initial=0) >= SMALLEST_PART_VOXELS:
        return []
    distances_nm = np.linalg.norm(grid.centre_nm(seams["voxel_b"] + box.start) - flag_nm, axis=1)
    seam = np.argmax(np.log(sizes) - 4 * distances_nm / FLAG_SPREAD_NM)
    sides, depth = [], interior(parts.affinities)
    for mask in (
        is_inside & (parts.voxels[parts.labels] >= sizes[seam]) & (parts.labels != seams["b"][seam]),
        parts.labels == seams["b"][seam],
    ):
        sides.append(grid.centre_nm(np.argwhere(mask & (depth >= np.quantile(depth[mask], 0.75))) + box.start))
    return sides


def _bright_cores(dataset: Dataset, supervoxel: int, flag_nm: Float3) -> list[np.ndarray]:
    """Points deep in the two cores into which the supervoxel most evenly falls near the flag."""
    graph = VoxelGraph.of(dataset, supervoxel, np.zeros((0, 3)))
    distances_nm = np.linalg.norm(graph.points_nm - flag_nm, axis=1)
    cores = sorted(_two_cores(graph, np.exp(-np.square(distances_nm / FLAG_SPREAD_NM)) + 1e-6), key=len, reverse=True)
    return [graph.points_nm[nodes[graph.depth_nm[nodes] >= np.median(graph.depth_nm[nodes])]] for nodes in cores]


def _two_cores(graph: VoxelGraph, weights: np.ndarray) -> list[np.ndarray]:
    """Darker and shallower voxels are dropped step by step. The step that leaves the heaviest second part wins."""
    a, b = graph.edges["a"], graph.edges["b"]
    inwardness = np.minimum(graph.grey, BRIGHTEST) + 0.1 * np.log(graph.depth_nm)
    best_share, cores = 0.0, []
    for level in np.quantile(inwardness, np.linspace(0.1, 0.9, 9)):
        is_kept = inwardness >= level
        whole = is_kept[a] & is_kept[b]
        _, part = connected_components(csr_array((np.ones(whole.sum()), (a[whole], b[whole])), (len(weights),) * 2))
        masses = np.bincount(part, weights * is_kept, 2)
        heaviest = np.argsort(-masses)[:2]
        if (share := masses[heaviest[1]] / masses.sum()) > best_share:
            best_share, cores = share, [np.flatnonzero(part == number) for number in heaviest]
    return cores
