"""Where two supervoxels join, for a merge that names no points. Only the blocks where they come near are read."""

import itertools

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.snapping import points_inside
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.tiled_shapes import WORKING_GRID
from pathfinder_engine.core.volume import finest_needed

SAMPLE_SIZE = 1000  # Surface points from which a first bound on the distance is computed.


def find_junction(dataset: Dataset, pair: Pair) -> tuple[Float3, Float3]:
    """Return a z,y,x point in nm in each supervoxel of `pair`, amid their main contact or where they come nearest."""
    tolerance_nm = max(finest_needed(dataset.segmentation, WORKING_GRID).grid.voxel_size_nm)
    first_blocks, second_blocks = map(dataset.index.get_block_rows, pair)
    first_anchors_nm, second_anchors_nm = (dataset.grid.centre_nm(it["anchor"]) for it in (first_blocks, second_blocks))
    max_distance_nm = KDTree(first_anchors_nm).query(second_anchors_nm)[0].min()
    is_near = _compute_box_distances_nm(dataset, first_blocks, second_blocks) <= max_distance_nm
    first_nm = np.vstack([first_anchors_nm, *_read_surfaces_nm(dataset, pair[0], is_near.any(axis=1))])
    second_nm = np.vstack([second_anchors_nm, *_read_surfaces_nm(dataset, pair[1], is_near.any(axis=0))])

    tree = KDTree(second_nm, balanced_tree=False)
    max_distance_nm = tree.query(first_nm[:: len(first_nm) // SAMPLE_SIZE + 1])[0].min()
    distances_nm, nearest_rows = tree.query(first_nm, distance_upper_bound=max_distance_nm + tolerance_nm)
    contact_rows = np.flatnonzero(distances_nm < distances_nm.min() + tolerance_nm)
    offsets_nm = first_nm[contact_rows] - np.median(first_nm[contact_rows], axis=0)
    row = contact_rows[(np.linalg.norm(offsets_nm, axis=1) + distances_nm[contact_rows]).argmin()]
    points_nm = np.array([first_nm[row], second_nm[nearest_rows[row]]])
    first_point_nm, second_point_nm = points_inside(dataset, np.array(pair, np.uint64), points_nm)
    return float3(first_point_nm), float3(second_point_nm)


def _compute_box_distances_nm(dataset: Dataset, first_blocks: Table, second_blocks: Table) -> np.ndarray:
    """Return the distance between each bounding box of `first_blocks` (rows) and of `second_blocks` (columns)."""
    gaps = np.maximum(
        first_blocks["start"][:, None] - second_blocks["stop"], second_blocks["start"] - first_blocks["stop"][:, None]
    )
    return np.asarray(np.linalg.norm(dataset.grid.corner_nm(np.maximum(gaps, 0)), axis=-1))


def _read_surfaces_nm(dataset: Dataset, supervoxel: int, is_selected: np.ndarray) -> list[np.ndarray]:
    """Return the centers of the surface voxels of `supervoxel` in each of its blocks for which `is_selected`."""
    labels, surfaces_nm = finest_needed(dataset.segmentation, WORKING_GRID), []
    for source_box in itertools.compress(dataset.index.piece_boxes(supervoxel), is_selected):
        box = labels.grid.cover(source_box, dataset.grid)
        mask = labels.read(box) == np.uint64(supervoxel)
        surfaces_nm.append(labels.grid.centre_nm(np.argwhere(mask & ~ndimage.binary_erosion(mask)) + box.start))
    return surfaces_nm
