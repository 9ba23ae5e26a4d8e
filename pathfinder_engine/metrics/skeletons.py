"""Reference skeletons: made from labels, stored beside them, or read from SWC files."""

from collections import defaultdict

import h5py
import numpy as np

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Grid, float3
from pathfinder_engine.core.morphology import subsample_nodes, thin_out
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.resample import resample_labels
from pathfinder_engine.core.settings import SkeletonSettings
from pathfinder_engine.core.skeletons import skeletonise_tile, stitch
from pathfinder_engine.core.swc import Tracing
from pathfinder_engine.core.table import Table, concatenate
from pathfinder_engine.core.tiled_shapes import TILE, WORKING_GRID
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.metrics.scores import ReferenceSkeletons

# Tolerances are counted in nodes, so skeletons that we make keep the spacing that they assume.
NODE_SPACING_NM = 100.0


def stored_skeletons(path: str, truth: Volume) -> ReferenceSkeletons | None:
    with h5py.File(path, "r") as file:
        if not all(f"skeletons/{name}" in file for name in ("zyx", "neuron", "edges")):
            return None
        group = file["skeletons"]
        nodes_nm = truth.grid.centre_nm(group["zyx"][:].astype(np.int64) + truth.box.start)
        return ReferenceSkeletons(nodes_nm, group["neuron"][:], group["edges"][:])


def skeletonise(truth: Volume, settings: SkeletonSettings, progress: Progress) -> ReferenceSkeletons:
    sizes = np.array(truth.grid.voxel_size_nm)
    # Odd factors keep each coarse voxel's centre inside the fine voxel that gave it its label.
    factors = np.maximum((WORKING_GRID.voxel_size_nm // sizes - 1) // 2 * 2 + 1, 1)
    labels = resample_labels(truth, Grid(float3(sizes * factors)))
    tiles, pieces = list(labels.box.tiles(labels.box.even_tile_shape(TILE))), defaultdict(list)
    for done, tile in enumerate(tiles, 1):
        for neuron, piece in skeletonise_tile(settings, labels, tile, None).items():
            pieces[neuron].append(piece)
        progress("Skeletonising the reference", done, len(tiles))
    if not pieces:
        raise InputError("The reference's neurons are too small to have skeletons.")
    stitched = {neuron: stitch(own) for neuron, own in pieces.items()}
    return _evenly_spaced(
        {neuron: (labels.grid.centre_nm(it["voxels"]), it["edges"]) for neuron, it in stitched.items()}
    )[0]


def from_tracings(tracings: list[Tracing]) -> tuple[ReferenceSkeletons, np.ndarray]:
    """Neurons numbered from 1 in the order given, and each node's SWC type."""
    fine = [tracing.subdivided(NODE_SPACING_NM / 4) for tracing in tracings]
    skeletons, kept = _evenly_spaced({number: (it.nodes_nm, it.edges) for number, it in enumerate(fine, 1)})
    return skeletons, np.concatenate([tracing.types[rows] for tracing, rows in zip(fine, kept, strict=True)])


def _evenly_spaced(neurons: dict[int, tuple[np.ndarray, np.ndarray]]) -> tuple[ReferenceSkeletons, list[np.ndarray]]:
    """All the neurons' nodes and edges together, and which nodes of each were kept."""
    parts: list[Table] = []
    kept, count = [], 0
    for neuron, (nodes_nm, all_edges) in neurons.items():
        rows, edges = thin_out(nodes_nm, all_edges, NODE_SPACING_NM)
        parts.append(
            {"nodes_nm": nodes_nm[rows], "neurons": np.full(len(rows), neuron, np.uint64), "edges": edges + count}
        )
        kept.append(rows)
        count += len(rows)
    return ReferenceSkeletons(**concatenate(parts)), kept


def respace_skeletons(
    skeletons: ReferenceSkeletons, spacing_nm: float | None, erosion_nm: float
) -> tuple[ReferenceSkeletons, np.ndarray]:
    """Shorten each tip by `erosion_nm`, then subsample the nodes to a mean separation of `spacing_nm`, if given.

    Both lengths are rounded to existing nodes. Return the new skeletons and each node's index in `skeletons`.
    """
    nodes_nm = skeletons.nodes_nm
    edges = _erode_tips(nodes_nm, skeletons.edges, erosion_nm)
    if not len(edges):
        raise InputError(f"--tip-erosion-nm {erosion_nm:g} removes every ground truth skeleton; use a smaller value.")
    if spacing_nm:
        indices, edges = subsample_nodes(nodes_nm, edges, spacing_nm)
    else:
        indices, edges = np.unique(edges, return_inverse=True)
    return ReferenceSkeletons(nodes_nm[indices], skeletons.neurons[indices], edges.reshape(-1, 2)), indices


def _erode_tips(nodes_nm: np.ndarray, edges: np.ndarray, erosion_nm: float) -> np.ndarray:
    """Return `edges` without those whose midpoint is within `erosion_nm` of cable from a tip."""
    eroded_nm = np.zeros(len(nodes_nm))
    is_branch = np.bincount(edges.ravel(), minlength=len(nodes_nm)) > 2
    while True:
        is_tip = (np.bincount(edges.ravel(), minlength=len(nodes_nm)) == 1) & ~is_branch
        outer, inner = np.where(is_tip[edges[:, :1]], edges, edges[:, ::-1]).T
        lengths_nm = np.linalg.norm(nodes_nm[outer] - nodes_nm[inner], axis=1)
        is_eroded = is_tip[outer] & (eroded_nm[outer] + lengths_nm / 2 < erosion_nm)
        if not is_eroded.any():
            return edges
        eroded_nm[inner[is_eroded]] = (eroded_nm[outer] + lengths_nm)[is_eroded]
        edges = edges[~is_eroded]
