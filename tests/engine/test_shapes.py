"""The index, the pyramid, skeletons and meshes, on analytic shapes."""

import numpy as np
import pytest

from pathfinder_engine.core.blocks import fill
from pathfinder_engine.core.errors import NotFoundError
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.meshes import Meshes
from pathfinder_engine.core.skeletons import Skeletons
from tests.support import BIG, OFFSET, dataset_of

TIPS_NM = np.array([(320, 640, 120), (200, 200, 4000), (440, 1080, 4000)])
FORK_NM = np.array((320, 640, 2800))


def y_shape(grid):
    shape = np.ceil(np.divide((640, 1280, 4160), grid.voxel_size_nm)).astype(int)
    centres = grid.centre_nm(np.moveaxis(np.indices(shape), 0, -1))
    inside = np.zeros(shape, bool)
    for tip in TIPS_NM:
        along = np.clip((centres - FORK_NM) @ (tip - FORK_NM) / np.square(tip - FORK_NM).sum(), 0, 1)
        inside |= np.linalg.norm(centres - FORK_NM - along[..., None] * (tip - FORK_NM), axis=-1) < 60
    return inside * np.uint64(BIG)


def test_the_index_gathers_a_supervoxel_from_several_blocks(tmp_path):
    labels = np.zeros((70, 20, 300), np.uint64)
    labels[2:68, 3:5, 250:270] = 2**64 - 1
    labels[0, 0, 0] = labels[5, 9, 9] = 2**53 + 1
    dataset = dataset_of(tmp_path, labels)
    index = dataset.index
    assert index.ids.tolist() == [2**53 + 1, 2**64 - 1]
    assert index.voxels.tolist() == [2, 66 * 2 * 20]
    assert (index.start[1] - OFFSET).tolist() == [2, 3, 250] and (index.stop[1] - OFFSET).tolist() == [68, 5, 270]
    assert dataset.segmentation[0].values_at(index.anchor).tolist() == index.ids.tolist()
    with pytest.raises(NotFoundError, match=str(2**53)):
        index.row(2**53)


def test_pyramid_levels_stay_in_register_at_an_odd_offset(tmp_path):
    grid, labels = Grid((40.0, 4.0, 4.0)), np.zeros((6, 300, 520), np.uint64)
    labels[:, 101:165, 203:331] = BIG  # Global voxels 304 to 368 and 304 to 432, whole at every level.
    levels = dataset_of(tmp_path, labels, grid).segmentation
    assert [level.grid.voxel_size_nm for level in levels] == [(40, 4 * 2**n, 4 * 2**n) for n in range(4)]
    for level in levels:
        voxels = np.argwhere(level.read() == BIG) + level.box.start
        assert level.grid.corner_nm(voxels.min(axis=0)).tolist() == [280, 1216, 1216]
        assert level.grid.corner_nm(voxels.max(axis=0) + 1).tolist() == [520, 1472, 1728]


@pytest.mark.parametrize("voxel_size_nm", [(16.0, 16.0, 16.0), (40.0, 8.0, 8.0)])
def test_a_fork_has_three_tips_at_any_voxel_size_and_across_tiles(tmp_path, config, voxel_size_nm):
    grid = Grid(voxel_size_nm)
    skeletons = Skeletons(dataset_of(tmp_path, y_shape(grid), grid), config.skeletons)
    assert len(list(skeletons.store.tiles())) > 1
    on_demand = skeletons.of([BIG])[BIG]
    distances_nm = np.linalg.norm(on_demand.tips_nm[:, None] - grid.corner_nm(OFFSET) - TIPS_NM, axis=-1)
    assert len(on_demand.tips_nm) == 3 and distances_nm.min(axis=0).max() < 90
    assert on_demand.cable_nm == pytest.approx(np.linalg.norm(TIPS_NM - FORK_NM, axis=1).sum(), rel=0.2)
    fill(skeletons.store, skeletons.compute_tile, "Skeletons")
    np.testing.assert_array_equal(skeletons.of([BIG])[BIG].nodes_nm, on_demand.nodes_nm)


def test_a_mesh_lies_on_its_voxels_and_is_closed_at_tile_and_volume_faces(tmp_path, config):
    grid, labels = Grid((40.0, 16.0, 16.0)), np.zeros((9, 20, 230), np.uint64)
    bar = Box((0, 5, 10), (4, 12, 220))
    labels[bar.slices_in(Box.of_shape(labels.shape))] = BIG
    unsimplified = config.meshes.model_copy(update={"reduction_factor": 0})
    vertices_xyz, faces = Meshes(dataset_of(tmp_path, labels, grid), unsimplified).joined([BIG])
    assert vertices_xyz.min(axis=0)[::-1].tolist() == grid.corner_nm(np.add(bar.start, OFFSET)).tolist()
    assert vertices_xyz.max(axis=0)[::-1].tolist() == grid.corner_nm(np.add(bar.stop, OFFSET)).tolist()
    welded = np.unique(vertices_xyz, axis=0, return_inverse=True)[1][faces]
    edges = np.sort(welded[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
    assert set(np.unique(edges, axis=0, return_counts=True)[1]) == {2}
