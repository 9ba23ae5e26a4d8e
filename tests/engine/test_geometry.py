import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.resample import resample_image, resample_labels
from pathfinder_engine.core.volume import Volume
from tests.support import GRID, OFFSET


def triples(low, high):
    return st.tuples(*[st.integers(low, high)] * 3)


boxes = st.builds(Box.of_shape, triples(1, 12), triples(-9, 9))


@given(boxes, triples(1, 7), boxes)
def test_tiles_cover_a_box_once(box, shape, other):
    covered = np.zeros(box.shape, int)
    for tile in box.tiles(shape):
        covered[tile.slices_in(box)] += 1
    assert (covered == 1).all()
    assert list(box.tiles(shape, other)) == [tile for tile in box.tiles(shape) if tile.intersect(other).voxels]


@given(triples(-1000, 1000))
def test_a_voxel_holds_its_centre(voxel):
    grid = Grid((40.0, 4.5, 3.7))
    assert tuple(grid.voxel_at(grid.centre_nm(voxel))) == voxel


def test_reading_past_the_edge_gives_zeros():
    volume = Volume.of_array(np.arange(1, 25).reshape(2, 3, 4), GRID, OFFSET)
    read = volume.read(volume.box.grow(1))
    assert read[1, 1, 1] == 1 and read[2, 3, 4] == 24 and read.sum() == 300
    assert volume.values_at(np.array([OFFSET, (8, 205, 104), (0, 0, 0)])).tolist() == [1, 24, 0]


def test_resampling_keeps_positions_and_does_not_depend_on_the_box():
    fine = Grid((10.0, 6.0, 4.0))
    x_nm = np.broadcast_to(fine.centre_nm([(0, 0, x + 101) for x in range(120)])[:, 2], (20, 30, 120))
    image = resample_image(Volume.of_array(x_nm, fine, OFFSET), GRID)
    inner = image.box.grow(-2)
    expected = (np.arange(inner.start[2], inner.stop[2]) + 0.5) * 18
    assert np.abs(image.read(inner) - expected).max() < 0.5
    np.testing.assert_allclose(image.read(inner), image.read()[inner.slices_in(image.box)], rtol=1e-5)
    labels = resample_labels(Volume.of_array(x_nm.astype(np.uint64), fine, OFFSET), GRID)
    assert np.abs(labels.read(inner) - expected).max() <= 2
