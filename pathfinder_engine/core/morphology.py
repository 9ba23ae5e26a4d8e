"""What later stages need of every skeleton, small enough to hold for a whole volume: cable, tips and sparse nodes."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial import KDTree

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.settings import SkeletonSettings
from pathfinder_engine.core.skeletons import Skeleton, Skeletons
from pathfinder_engine.core.table import Table, concatenate

NODE_SPACING_NM = 250.0


def spaced_nodes(nodes_nm: np.ndarray, spacing_nm: float) -> np.ndarray:
    """A subset in which no two nodes are nearer than the spacing, and which comes that near to every node."""
    tree, free = KDTree(nodes_nm), np.ones(len(nodes_nm), bool)
    kept = []
    for node in range(len(nodes_nm)):
        if free[node]:
            kept.append(node)
            free[tree.query_ball_point(nodes_nm[node], spacing_nm)] = False
    return nodes_nm[kept]


def thin_out(nodes_nm: np.ndarray, edges: np.ndarray, spacing_nm: float) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and edges of a forest that keeps tips, branch points and one node in each `spacing_nm` of cable."""
    count = len(nodes_nm)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (count, count)).tocsr()
    degrees = np.bincount(edges.ravel(), minlength=count)
    kept_ancestor, since_nm = np.full(count, -1), np.zeros(count)
    kept_edges = []
    for root in np.argsort(degrees, kind="stable"):
        if kept_ancestor[root] >= 0:
            continue
        order, parents = breadth_first_order(graph, root, directed=False)
        kept_ancestor[root] = root
        for node in order[1:]:
            parent = parents[node]
            kept_ancestor[node] = kept_ancestor[parent]
            since_nm[node] = since_nm[parent] + np.linalg.norm(nodes_nm[node] - nodes_nm[parent])
            if degrees[node] != 2 or since_nm[node] >= spacing_nm:
                kept_edges.append((kept_ancestor[parent], node))
                kept_ancestor[node], since_nm[node] = node, 0
    kept, renumbered = np.unique(np.array(kept_edges, np.int64), return_inverse=True)
    return kept, renumbered.reshape(-1, 2)


def subsample_nodes(nodes_nm: np.ndarray, edges: np.ndarray, spacing_nm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the node indices and edges of `thin_out`, with `spacing_nm` as the mean separation, not the minimum."""
    if not len(edges):
        return np.arange(len(nodes_nm)), edges
    edge_length_nm = np.linalg.norm(nodes_nm[edges[:, 0]] - nodes_nm[edges[:, 1]], axis=1).mean()
    return thin_out(nodes_nm, edges, spacing_nm - edge_length_nm / 2)


def summarise(skeletons: dict[int, Skeleton], cable_spacing_nm: float | None = None) -> Table:
    """Three tables in one: rows of supervoxels, of tips (`tip_`) and of spaced nodes (`node_`).

    Nodes are `cable_spacing_nm` apart along the cable if that is given, and otherwise `NODE_SPACING_NM` apart in space.
    """
    ids = np.array(list(skeletons), np.uint64)
    summary = {"id": ids, "cable_nm": np.array([skeleton.cable_nm for skeleton in skeletons.values()])}
    tips = [skeleton.tips_nm for skeleton in skeletons.values()]
    nodes = [
        skeleton.nodes_nm[subsample_nodes(skeleton.nodes_nm, skeleton.edges, cable_spacing_nm)[0]]
        if cable_spacing_nm
        else spaced_nodes(skeleton.nodes_nm, NODE_SPACING_NM)
        for skeleton in skeletons.values()
    ]
    for name, points in (("tip", tips), ("node", nodes)):
        summary[f"{name}_id"] = np.repeat(ids, np.array([len(part) for part in points], int))
        summary[f"{name}_nm"] = np.concatenate([np.zeros((0, 3)), *points])
    return summary


def summary_of(settings: SkeletonSettings, dataset: Dataset, supervoxels: list[int]) -> Table:
    return summarise(Skeletons(dataset, settings).of(supervoxels))


class Morphology:
    """Looks up a `summarise` table by supervoxel, and any smaller ones that are added to it later."""

    def __init__(self, summary: Table) -> None:
        self.summary = summary
        self._order = {name: np.argsort(summary[name], kind="stable") for name in ("id", "tip_id", "node_id")}
        self._sorted = {name: summary[name][order] for name, order in self._order.items()}
        self._added: Morphology | None = None

    def add(self, summary: Table) -> None:
        if (new := ~self.holds(summary["id"])).any():
            is_new = {"id": new, "cable": new}
            is_new |= {name: np.isin(summary[f"{name}_id"], summary["id"][new]) for name in ("tip", "node")}
            fresh = {column: values[is_new[column.partition("_")[0]]] for column, values in summary.items()}
            self._added = Morphology(concatenate([self._added.summary, fresh]) if self._added else fresh)

    def holds(self, supervoxels: np.ndarray) -> np.ndarray:
        return np.bincount(self._gather("id", "id", supervoxels)[0], minlength=len(supervoxels)) > 0

    def cables_nm(self, supervoxels: np.ndarray) -> np.ndarray:
        return np.bincount(*self._gather("id", "cable_nm", supervoxels), len(supervoxels))

    def points_nm(self, kind: str, supervoxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each `tip` or `node` of these supervoxels, its owner's place among them, and its position."""
        return self._gather(f"{kind}_id", f"{kind}_nm", supervoxels)

    def tips_nm(self, supervoxel: int) -> np.ndarray:
        return self.points_nm("tip", np.array([supervoxel], np.uint64))[1]

    def nodes_nm(self, supervoxel: int) -> np.ndarray:
        return self.points_nm("node", np.array([supervoxel], np.uint64))[1]

    def _gather(self, key: str, column: str, supervoxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        firsts = self._sorted[key].searchsorted(supervoxels)
        counts = self._sorted[key].searchsorted(supervoxels, "right") - firsts
        owners = np.arange(len(supervoxels)).repeat(counts)
        rows = np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]
        values = self.summary[column][self._order[key][rows]]
        if added := self._added:
            more_owners, more_values = added._gather(key, column, supervoxels)
            return np.concatenate([owners, more_owners]), np.concatenate([values, more_values])
        return owners, values
