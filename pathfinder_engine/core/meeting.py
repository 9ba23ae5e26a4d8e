"""Where given supervoxels meet, found from the labels alone and tile by tile."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from pathfinder_engine.core.contacts import find_contacts
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.labels import grow_labels, renumber
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.snapping import points_inside
from pathfinder_engine.core.table import Table, best_rows, concatenate, group_pairs, take
from pathfinder_engine.core.tiled_shapes import TILE, WORKING_GRID
from pathfinder_engine.core.volume import finest_needed

MOST_SAMPLED = 2000  # Voxels of one supervoxel in one box.


def contacts_among(dataset: Dataset, supervoxels: list[int], progress: Progress) -> Table:
    """One row for each pair `a < b` that touch or have a thin seam between them: its `faces`, and a `point_nm`."""
    labels, wanted = finest_needed(dataset.segmentation, WORKING_GRID), np.array(supervoxels, np.uint64)
    boxes = {box for supervoxel in supervoxels for box in dataset.index.piece_boxes(supervoxel)}
    # Labels are grown by one voxel, and a contact belongs to the tile of its lower voxel.
    touched = {tile for box in boxes for tile in labels.box.tiles(TILE, labels.grid.cover(box, dataset.grid).grow(2))}
    # Without supervoxels, one tile gives the table its columns.
    tiles, parts = sorted(touched, key=lambda tile: tile.start) or [next(labels.box.tiles(TILE))], []
    for done, tile in enumerate(tiles, 1):
        halo = tile.grow(2).intersect(labels.box)
        numbers, ids = renumber(labels.read(halo))
        numbers = grow_labels(numbers, 1)
        numbers *= np.isin(ids, wanted)[numbers]
        found = find_contacts(numbers, np.broadcast_to(np.uint8(0), (3, *halo.shape)), tile.slices_in(halo))
        point_nm = labels.grid.centre_nm(found["voxel_a"] + halo.start)
        parts.append({"a": ids[found["a"]], "b": ids[found["b"]], "faces": found["faces"], "point_nm": point_nm})
        progress("Finding contacts", done, len(tiles))
    rows = concatenate(parts)
    pair = group_pairs(rows["a"], rows["b"])[2]
    return take(rows, best_rows(pair, rows["faces"])) | {"faces": np.bincount(pair, rows["faces"])}


def meeting_points(dataset: Dataset, pairs: list[Pair], progress: Progress) -> np.ndarray:
    """(pair, 2, 3): a point inside each supervoxel, at their contact or where they come nearest."""
    ends = np.array(pairs, np.uint64).reshape(-1, 2)
    contacts = contacts_among(dataset, np.unique(ends).tolist(), progress)
    contact_nm = dict(
        zip(zip(contacts["a"].tolist(), contacts["b"].tolist(), strict=True), contacts["point_nm"], strict=True)
    )
    labels = finest_needed(dataset.segmentation, WORKING_GRID)

    @lru_cache(256)
    def sample_nm(supervoxel: int) -> np.ndarray:
        boxes = (labels.grid.cover(box, dataset.grid) for box in dataset.index.piece_boxes(supervoxel))
        voxels = [np.argwhere(labels.read(box) == np.uint64(supervoxel)) + box.start for box in boxes]
        sampled_nm = (labels.grid.centre_nm(own[:: len(own) // MOST_SAMPLED + 1]) for own in voxels)
        return np.vstack([*sampled_nm, dataset.anchor_nm(supervoxel)])

    points_nm = np.zeros((len(pairs), 2, 3))
    for row, (a, b) in enumerate(pairs):
        if (point_nm := contact_nm.get((min(a, b), max(a, b)))) is None:
            distances_nm, nearest = KDTree(sample_nm(a)).query(sample_nm(b))
            point_nm = sample_nm(a)[nearest[distances_nm.argmin()]], sample_nm(b)[distances_nm.argmin()]
        points_nm[row] = point_nm
    return points_inside(dataset, ends.ravel(), points_nm.reshape(-1, 3)).reshape(-1, 2, 3)
