"""The minimum cut between two sets of nodes."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

# SciPy's flows are 32-bit integers, so capacities are scaled to add up to this.
_TOTAL_CAPACITY = 2**29


def minimum_cut(a: np.ndarray, b: np.ndarray, capacity: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Each node's side, 0 or 1, over undirected edges `a`-`b`. `fixed` gives a node its side, or is -1."""
    merged = np.where(fixed < 0, np.arange(len(fixed)) + 2, fixed)
    a, b = merged[a], merged[b]
    kept = a != b
    scaled = np.ceil(capacity[kept] * (_TOTAL_CAPACITY / max(capacity[kept].sum(), 1e-30))).astype(np.int32)
    one_way = csr_array((scaled, (a[kept].astype(np.int32), b[kept].astype(np.int32))), (len(fixed) + 2,) * 2)
    graph = one_way + one_way.T
    residual = graph - maximum_flow(graph, 0, 1).flow
    residual.eliminate_zeros()
    sides = np.ones(len(fixed) + 2, np.uint8)
    sides[breadth_first_order(residual, 0, return_predecessors=False)] = 0
    return np.asarray(sides[merged])
