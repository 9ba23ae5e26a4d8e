import itertools

import h5py
import numpy as np
import pytest

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.dust.artefacts import artefact_mask, featureless_mask
from pathfinder_engine.dust.matching import assign, facing_pairs, loose_ends
from tests.support import GRID, OFFSET, changed


def volume(image):
    return Volume.of_array(image.astype(np.float32), GRID, OFFSET)


def test_the_mask_finds_the_dust_and_is_the_same_tile_by_tile(cells, config):
    image, settings = volume(cells.image), config.dust.artefacts
    mask = artefact_mask(image, image.box, settings)
    assert mask[cells.dust].mean() > 0.98 and mask.sum() < 1.6 * cells.dust.sum()
    for tile in image.box.tiles((20, 100, 130)):
        assert np.array_equal(artefact_mask(image, tile, settings), mask[tile.slices_in(image.box)])


@pytest.mark.parametrize(
    ("sections", "level", "masked"), [(1, 0, False), (4, 0, True), (4, 255, True), (25, 250, False)]
)
def test_one_lost_section_and_a_thick_bright_cell_are_not_artefacts(tissue, config, sections, level, masked):
    image = tissue.image.copy()
    image[10 : 10 + sections, 30:90, 40:100] = level
    assert artefact_mask(volume(image), volume(image).box, config.dust.artefacts).any() == masked


def test_only_a_constant_region_is_featureless(tissue):
    image = tissue.image.copy()
    image[:, :, 150:], image[20] = 128, 0
    mask = featureless_mask(volume(image), volume(image).box)
    assert mask[:18, :, 150:].all() and not mask[:, :, :149].any()


def test_ends_above_and_below_face_each_other_and_a_crossing_segment_is_neither():
    labels, hidden = np.zeros((30, 40, 120), np.uint32), np.zeros((30, 40, 120), bool)
    hidden[12:18, 5:35, 5:115] = True
    labels[:12, 10:15, 10:15], labels[18:, 12:17, 14:19], labels[18:, 10:15, 100:105] = 1, 2, 3
    labels[:, 20:25, 10:15], labels[11, 30:34, 10:15] = 4, 5
    ends = loose_ends(labels, hidden, Box.of_shape(labels.shape, OFFSET), GRID, 80)
    assert dict(zip(ends["id"].tolist(), ends["above"].tolist(), strict=True)) == {1: True, 2: False, 3: False}
    assert (GRID.voxel_at(ends["point_nm"][0]) - OFFSET).tolist() == [11, 12, 12]
    assert [ends["id"][rows].tolist() for rows in facing_pairs(ends, 500).values()] == [[1], [2]]


@pytest.mark.parametrize("seed", range(10))
def test_the_assignment_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random((4, 4)) * (rng.random((4, 4)) < 0.6)
    upper, lower = np.nonzero(weights)
    best = max(itertools.permutations(range(4)), key=lambda order: weights[range(4), order].sum())
    matched = assign({"upper": upper, "lower": lower + 10}, weights[upper, lower], 0.3)
    assert [*zip(upper[matched], lower[matched], strict=True)] == [it for it in enumerate(best) if weights[it] >= 0.3]


def test_real_myelin_is_not_dust(real_data, config):
    with h5py.File(real_data / "mouse_val.h5") as file:
        image = volume(file["raw"][:40, :170])
    assert not artefact_mask(image, image.box, config.dust.artefacts).any()
    assert artefact_mask(image, image.box, changed(config.dust.artefacts, least_step=0)).any()
