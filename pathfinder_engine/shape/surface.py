"""Points on the surface of any union of segments.

Each stored point lies on a voxel face and knows the segment on either side. The surface of a union is the
faces with one side in it, so inner walls never show how many pieces it was made of.
"""

from collections.abc import Sequence

import numpy as np

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import face_neighbours, grow_labels, renumber
from pathfinder_engine.core.table import Table, concatenate, rows_by_key
from pathfinder_engine.core.volume import Volume


def sample_faces(labels: np.ndarray, box: Box, grid: Grid, points_per_um2: float, rng: np.random.Generator) -> Table:
    """Random faces between two labels: `point_nm`, the lower `voxel`, and the labels on both `sides`."""
    parts = []
    for axis, (low, high) in enumerate(face_neighbours()):
        area_um2 = grid.voxel_volume_nm3 / grid.voxel_size_nm[axis] / 1e6
        near, far = labels[low], labels[high]
        faces = np.flatnonzero(near != far)
        where = np.unravel_index(faces[rng.random(len(faces)) < points_per_um2 * area_um2], near.shape)
        voxels = np.stack(where, axis=1) + box.start
        points_nm = grid.centre_nm(voxels + np.eye(3)[axis] / 2).astype(np.float32)
        parts.append({"point_nm": points_nm, "voxel": voxels, "sides": np.stack([near[where], far[where]], axis=1)})
    return concatenate(parts)


def surface_tile(labels: Volume, tile: Box, points_per_um2: float) -> Table:
    """The sampled faces of one tile, with the seams between supervoxels closed. A cut by the volume's face is open."""
    halo = tile.grow(2).intersect(labels.box)
    numbers, ids = renumber(labels.read(halo))
    rng = np.random.default_rng(np.subtract(tile.start, labels.box.start))
    faces = sample_faces(grow_labels(numbers, 1), halo, labels.grid, points_per_um2, rng)
    own = tile.contains(faces["voxel"])
    return {"point_nm": faces["point_nm"][own], "sides": ids[faces["sides"][own]]}


class Surfaces:
    def __init__(self, faces: Table) -> None:
        inside, outside = faces["sides"].ravel(), faces["sides"][:, ::-1].ravel()
        self._of = {
            label: (faces["point_nm"][rows // 2], outside[rows]) for label, rows in rows_by_key(inside).items() if label
        }

    def around(self, members: Sequence[int], centre_nm: np.ndarray, radius_nm: float) -> list[np.ndarray]:
        """For each member that has any, its points on the union's surface within the radius, from the centre."""
        parts = []
        for points_nm, outside in (self._of[member] for member in members if member in self._of):
            offsets_nm = points_nm - centre_nm.astype(np.float32)
            rows = np.flatnonzero(np.einsum("ij,ij->i", offsets_nm, offsets_nm) < radius_nm**2)
            rows = rows[(outside[rows] != np.array(members, outside.dtype)[:, None]).all(axis=0)]
            if len(rows):
                parts.append(offsets_nm[rows])
        return parts
