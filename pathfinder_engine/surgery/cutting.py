"""Cuts one supervoxel between two colours of seeds, along the membrane, or darkest surface, about midway."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from pathfinder_engine.core.cuts import PIECE, Partition
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.index import index_block
from pathfinder_engine.core.stages import stored_affinities
from pathfinder_engine.core.table import Table, concatenate
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.surgery.flow import minimum_cut
from pathfinder_engine.surgery.voxels import BRIGHTEST, VoxelGraph

# A voxel belongs to a colour outright if its distance from that colour is under this share of both distances.
SETTLED_SHARE = 0.4
MEMBRANE_PULL = 4.0  # In between, a face costs exp(this x its grey level) to cut.
# A face that the trunk finds closed is exp(this) times as long to cross, and as much cheaper to cut.
CLOSED_PULL = 8.0


def partition_between(dataset: Dataset, supervoxel: int, seeds_nm: list[np.ndarray]) -> Table:
    """A `Partition`'s columns, each side's rows of the index, and `seam_nm`. The seeds lie in the supervoxel."""
    seeds_nm = [dataset.grid.centre_nm(dataset.grid.voxel_at(points_nm)) for points_nm in seeds_nm]
    graph = VoxelGraph.of(dataset, supervoxel, np.concatenate(seeds_nm))
    seeds = [graph.nodes_at(points_nm) for points_nm in seeds_nm]
    if {*seeds[0]} & {*seeds[1]}:
        raise InputError("Two seeds of different colours are too close together; move one of them.")
    sides = _sides(graph, seeds, stored_affinities(dataset))
    table = {"voxel": graph.voxels.astype(np.int32), "side": sides, "voxel_size_nm": np.array(graph.grid.voxel_size_nm)}
    pieces = _index_rows(dataset, supervoxel, Partition(table))
    return table | {PIECE + name: column for name, column in pieces.items()} | {"seam_nm": _seam_nm(graph, sides)}


def _sides(graph: VoxelGraph, seeds: list[np.ndarray], affinities: Volume | None) -> np.ndarray:
    a, b, length_nm = (graph.edges[name] for name in ("a", "b", "length_nm"))
    grey = np.minimum((graph.grey[a] + graph.grey[b]) / 2, BRIGHTEST).astype(float)
    closed = CLOSED_PULL * (1 - graph.openness(affinities)) if affinities else 0
    steps = csr_array(
        (length_nm * np.exp(closed - grey), (a.astype(np.int32), b.astype(np.int32))), (len(graph.voxels),) * 2
    )
    distances = np.array([dijkstra(steps, False, nodes, min_only=True) for nodes in seeds])
    is_adrift = np.isinf(distances).all(axis=0)
    distances = np.minimum(distances, 1e15)
    share = distances[0] / distances.sum(axis=0)
    fixed = np.select([share < SETTLED_SHARE, share > 1 - SETTLED_SHARE], [0, 1], -1)
    sides = minimum_cut(a, b, np.exp(MEMBRANE_PULL * grey - closed) / length_nm, fixed)
    if is_adrift.any():
        sides[is_adrift] = sides[~is_adrift][KDTree(graph.points_nm[~is_adrift]).query(graph.points_nm[is_adrift])[1]]
    return sides


def _seam_nm(graph: VoxelGraph, sides: np.ndarray) -> np.ndarray:
    first, second = (graph.points_nm[sides == side] for side in (0, 1))
    a, b = graph.edges["a"], graph.edges["b"]
    facing = graph.points_nm[a[sides[a] != sides[b]]]
    if not len(facing):
        return np.asarray(second[KDTree(first).query(second)[0].argmin()])
    return np.asarray(facing[np.square(facing - facing.mean(axis=0)).sum(axis=1).argmin()])


def _index_rows(dataset: Dataset, supervoxel: int, partition: Partition) -> Table:
    parts = []
    for box in dataset.index.piece_boxes(supervoxel):
        labels = (dataset.segmentation[0].read(box) == np.uint64(supervoxel)).astype(np.uint8)
        voxels = np.argwhere(labels)
        labels[tuple(voxels.T)] += partition.sides_at(dataset.grid.centre_nm(voxels + box.start))
        parts.append(index_block(labels, box))
    return concatenate(parts)
