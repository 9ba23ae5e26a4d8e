import dataclasses

import cc3d
import numpy as np
import pytest
from scipy import ndimage

from pathfinder_engine.synthetic.cells import grow_cells
from pathfinder_engine.synthetic.classes import CLASS_NAMES, TissueClass
from pathfinder_engine.synthetic.space import GRID, Noise
from pathfinder_engine.synthetic.tissue import generate_tissue


@pytest.fixture(scope="module")
def block():
    return generate_tissue((48, 256, 288), seed=1, whole_cells=True)


def ids_of(block, tissue_class):
    return set(np.unique(block.neurons[block.classes == tissue_class]).tolist())


@pytest.mark.parametrize("whole_cells", [False, True])
def test_the_seed_decides_every_voxel(whole_cells):
    first, again, other = (generate_tissue((30, 70, 90), seed, whole_cells=whole_cells) for seed in (4, 4, 5))
    for field in dataclasses.fields(first):
        assert np.array_equal(getattr(first, field.name), getattr(again, field.name))
    assert not np.array_equal(first.neurons, other.neurons)


def test_plain_tissue_is_only_axons_and_dendrites():
    plain = generate_tissue((32, 100, 120))
    assert set(np.unique(plain.classes[plain.neurons > 0])) == {TissueClass.AXON, TissueClass.DENDRITE}
    assert not plain.classes[plain.neurons == 0].any()
    assert not plain.dust.any()


def test_a_small_block_holds_every_class_densely_packed(block):
    shares = np.bincount(block.classes.ravel()) / block.classes.size
    assert len(shares) == len(CLASS_NAMES) + 1
    assert shares.min() > 0.001
    assert shares[0] < 0.1


def test_classes_agree_with_the_reference(block):
    assert np.array_equal(block.neurons == 0, np.isin(block.classes, (0, TissueClass.MYELIN)))
    assert cc3d.connected_components(block.neurons, connectivity=6).max() == len(np.unique(block.neurons)) - 1
    assert ids_of(block, TissueClass.NUCLEUS) == ids_of(block, TissueClass.SOMA) <= ids_of(block, TissueClass.DENDRITE)
    assert ids_of(block, TissueClass.MYELINATED_AXON) <= ids_of(block, TissueClass.AXON)
    for tissue_class in (TissueClass.ASTROCYTE, TissueClass.MICROGLIA, TissueClass.VESSEL):
        assert (block.classes[np.isin(block.neurons, list(ids_of(block, tissue_class)))] == tissue_class).all()


def test_classes_differ_in_tone(block):
    darkest_first = (TissueClass.MYELIN, TissueClass.MICROGLIA, TissueClass.AXON, TissueClass.ASTROCYTE)
    tones = [np.median(block.image[block.classes == tissue_class]) for tissue_class in darkest_first]
    assert np.diff(tones).min() > 15


def test_dust_hides_the_image_and_the_supervoxels(block):
    hidden = block.image[block.dust]
    assert 0 < hidden.min() < hidden.max() < 15
    assert not block.supervoxels[block.dust].any()
    for z, y, x in ndimage.find_objects(ndimage.label(block.dust)[0]):
        assert 6 <= z.stop - z.start <= 8
        assert z.start >= 10 and z.stop <= len(block.dust) - 10
        assert all(600 <= (side.stop - side.start) * GRID.voxel_size_nm[1] <= 1500 for side in (y, x))


def test_dust_splits_supervoxels_but_not_neurons(block):
    assert (block.neurons[block.dust] > 0).mean() > 0.7
    rim = ndimage.binary_dilation(block.dust) & (block.supervoxels > 0)
    most_hidden = np.argsort(np.bincount(block.neurons[block.dust])[1:])[-3:] + 1
    for neuron in most_hidden:
        assert len(np.unique(block.supervoxels[rim & (block.neurons == neuron)])) > 1


def test_boundaries_do_not_gather_on_any_plane(block):
    for axis, others in ((1, (0, 2)), (2, (0, 1))):
        boundary = (np.diff(block.neurons, axis=axis) != 0).mean(axis=others)
        assert (boundary < 1.6 * ndimage.median_filter(boundary, 15)).all()


def test_interpolated_noise_has_no_seams():
    field = Noise((40, 200, 230), np.random.default_rng(0), coarse=True).field(90)
    assert field.shape == (40, 200, 230)
    assert field.std() == pytest.approx(1, abs=0.15)
    for axis, others in ((1, (0, 2)), (2, (0, 1))):
        jumps = np.abs(np.diff(field, axis=axis)).mean(axis=others)
        assert jumps.max() < 1.6 * np.median(jumps)


def test_axons_run_far_within_a_slab():
    points, _ = grow_cells((48, 640, 640), np.random.default_rng(0))
    is_axon = points["class"] == TissueClass.AXON
    neurons, counts = np.unique(points["neuron"][is_axon], return_counts=True)
    spans_nm = np.array([np.linalg.norm(np.ptp(points["point_nm"][points["neuron"] == n], axis=0)) for n in neurons])
    assert counts[spans_nm > 7000].sum() > 0.5 * counts.sum()
