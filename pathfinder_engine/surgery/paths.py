"""The way through a supervoxel, along its skeleton."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.settings import SkeletonSettings
from pathfinder_engine.core.skeletons import Skeleton, Skeletons

NODE_STRIDE = 4  # Skeleton nodes are a voxel apart, which is finer than a drawn path needs.

Leg = tuple[int, Float3, Float3]  # A supervoxel, where the path enters it, and where it leaves.


def path_through(dataset: Dataset, settings: SkeletonSettings, legs: list[Leg]) -> list[Float3]:
    skeletons = Skeletons(dataset, settings).of(supervoxel for supervoxel, _, _ in legs)
    return [
        point_nm
        for supervoxel, start_nm, end_nm in legs
        for point_nm in (start_nm, *_between(skeletons[supervoxel], start_nm, end_nm), end_nm)
    ]


def _between(skeleton: Skeleton, start_nm: Float3, end_nm: Float3) -> list[Float3]:
    """Where the skeleton is broken, the path goes as near to the end as it can."""
    nodes_nm = skeleton.nodes_nm
    start = int(np.linalg.norm(nodes_nm - start_nm, axis=1).argmin())
    edges = csr_array((skeleton.edge_lengths_nm, tuple(skeleton.edges.T.astype(np.int32))), (len(nodes_nm),) * 2)
    distances_nm, previous = dijkstra(edges, False, start, return_predecessors=True)
    nodes = [int(np.where(np.isinf(distances_nm), np.inf, np.linalg.norm(nodes_nm - end_nm, axis=1)).argmin())]
    while nodes[-1] != start:
        nodes.append(previous[nodes[-1]])
    return [float3(point_nm) for point_nm in nodes_nm[nodes[::-NODE_STRIDE]]]
