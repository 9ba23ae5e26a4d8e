"""Triangle meshes of supervoxels. Vertices are x,y,z in nm, as Neuroglancer and mesh files want them."""

from collections.abc import Iterable
from functools import partial

import fastremap
import numpy as np
import zmesh

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, int3
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.settings import MeshSettings
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.tiled_shapes import TiledShapes
from pathfinder_engine.core.volume import Volume


def mesh_tile(settings: MeshSettings, labels: Volume, tile: Box, supervoxels: list[int] | None) -> dict[int, Table]:
    # Reading past the volume's faces closes the surface there.
    box = Box(int3(np.subtract(tile.start, np.equal(tile.start, labels.box.start))), tile.extend(1).stop)
    voxels = labels.read(box)
    numbers, ids = renumber(voxels if supervoxels is None else fastremap.mask_except(voxels, supervoxels))
    mesher = zmesh.Mesher(labels.grid.voxel_size_nm[::-1])
    mesher.mesh(numbers.T, close=False)
    corner_xyz = labels.grid.corner_nm(box.start)[::-1].astype(np.float32)
    pieces = {}
    for number in mesher.ids():
        mesh = mesher.get(
            number,
            reduction_factor=settings.reduction_factor,
            max_error=settings.largest_error_nm,
            voxel_centered=True,
        )
        mesher.erase(number)
        if len(mesh.faces):
            pieces[int(ids[number])] = {"vertices_xyz": mesh.vertices + corner_xyz, "faces": mesh.faces}
    return pieces


class Meshes(TiledShapes):
    def __init__(self, dataset: Dataset, settings: MeshSettings) -> None:
        super().__init__(dataset, "meshes", settings, partial(mesh_tile, settings))

    def joined(self, supervoxels: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """The float32 vertices and uint32 faces of all these supervoxels together."""
        vertices, faces, count = [np.zeros((0, 3), np.float32)], [np.zeros((0, 3), np.uint32)], 0
        for pieces in self.pieces(supervoxels).values():
            for piece in pieces:
                vertices.append(piece["vertices_xyz"])
                faces.append(piece["faces"] + np.uint32(count))
                count += len(piece["vertices_xyz"])
        return np.concatenate(vertices), np.concatenate(faces)
