"""One tree for a whole neuron, from the skeletons of its supervoxels."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.skeletons import Skeleton
from pathfinder_engine.core.swc import Tracing

THINNEST_NM = 10.0


def neuron_tree(name: str, skeletons: dict[int, Skeleton], links: Iterable[Pair]) -> Tracing:
    """Linked supervoxels are joined where they come nearest, and so are loose parts. Parents come before children."""
    parts = list(skeletons.values())
    firsts = dict(zip(skeletons, np.cumsum([0, *(len(it.nodes_nm) for it in parts)]).tolist(), strict=False))
    nodes_nm = np.concatenate([it.nodes_nm for it in parts])
    radii_nm = np.concatenate([np.zeros(1) if it.radii_nm is None else it.radii_nm for it in parts])
    own = np.concatenate([it.edges + firsts[supervoxel] for supervoxel, it in skeletons.items()])

    def nodes_of(supervoxel: int) -> np.ndarray:
        return firsts[supervoxel] + np.arange(len(skeletons[supervoxel].nodes_nm))

    def bridge(few: np.ndarray, many: np.ndarray) -> tuple[int, int]:
        distances_nm, nearest = KDTree(nodes_nm[few]).query(nodes_nm[many])
        return few[nearest[distances_nm.argmin()]], many[distances_nm.argmin()]

    def graph(bridges: list[tuple[int, int]]) -> coo_array:
        """A loop is opened at its longest bridge."""
        joins = np.array(bridges, int).reshape(-1, 2)
        costs = np.r_[np.ones(len(own)), 2 + np.linalg.norm(np.subtract(*nodes_nm[joins.T]), axis=1)]
        edges = np.r_[own, joins].astype(np.int32)  # Before SciPy 1.17.1, minimum_spanning_tree rejects int64 indices.
        return coo_array((costs, tuple(edges.T)), (len(nodes_nm),) * 2)

    bridges = [bridge(*sorted(map(nodes_of, link), key=len)) for link in links]
    while (found := connected_components(graph(bridges), directed=False))[0] > 1:
        loose = (number for number in range(found[0]) if number != np.bincount(found[1]).argmax())
        bridges += [bridge(np.flatnonzero(found[1] == it), np.flatnonzero(found[1] != it)) for it in loose]
    order, parents = breadth_first_order(minimum_spanning_tree(graph(bridges)), radii_nm.argmax(), directed=False)
    edges = np.stack([np.arange(1, len(order)), np.argsort(order)[parents[order[1:]]]], axis=1)
    return Tracing(name, nodes_nm[order], np.maximum(radii_nm[order], THINNEST_NM), np.zeros(len(order), int), edges)
