"""Padding and inverted contrast are detected, and do not reach the models."""

import h5py
import numpy as np
import pytest
from scipy import ndimage

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import EmptyError
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.model_input import ModelInput
from pathfinder_engine.core.volume import Volume
from tests.support import GRID, OFFSET, dataset_of

PAD_WIDTHS = ((3, 2), (0, 7), (33, 1))
COARSE_GRID = Grid((45.0, 40.0, 40.0))


@pytest.fixture
def image(tissue):
    return tissue.image[8:20, :90, :140].copy()


def create_model_input(image, grid=GRID):
    return ModelInput([Volume.of_array(image, grid, OFFSET)])


def import_image(directory, image):
    return dataset_of(directory, np.ones(image.shape, np.uint64), image=image)


def read_model_images(dataset, grid=GRID):
    return np.stack([dataset.standardised_image(grid).read(), dataset.grey_levels(grid).read()])


def read_padding_mask(region, shape):
    return ~region.crop_volume(Volume.of_array(np.ones(shape, bool), GRID, OFFSET)).read(Box.of_shape(shape, OFFSET))


def create_aligned_mask(shape, angle, max_shift):
    """Return the padding around a rectangle that is rotated by `angle` radians and shifted in each section."""
    shifts = np.random.default_rng(0).integers(-max_shift, max_shift + 1, (2, shape[0], 1, 1))
    y, x = np.indices(shape)[1:] - np.reshape(shape[1:], (2, 1, 1, 1)) / 2 - shifts
    cosine, sine = np.cos(angle), np.sin(angle)
    return (abs(y * cosine + x * sine) > 0.35 * shape[1]) | (abs(x * cosine - y * sine) > 0.38 * shape[2])


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("uint8", 0), ("uint8", 255), ("uint8", 128), ("uint16", 0), ("uint16", 65535), ("float32", -1e30)],
)
@pytest.mark.parametrize("is_inverted", [False, True])
def test_a_padded_image_reads_exactly_as_the_unpadded_one(tmp_path, image, dtype, fill, is_inverted):
    image = 255 - image if is_inverted else image
    image = image if dtype == "uint8" else image.astype(dtype) * 16 + 20000
    padded = np.pad(image, PAD_WIDTHS, constant_values=fill)
    expected, actual = import_image(tmp_path / "plain", image), import_image(tmp_path / "padded", padded)
    assert actual.model_input.region.box == Box.of_shape(image.shape, np.add(OFFSET, (3, 0, 33)))
    assert actual.model_input.is_inverted == is_inverted
    assert actual.model_input.intensity_range == expected.model_input.intensity_range
    np.testing.assert_array_equal(read_model_images(actual), read_model_images(expected))
    np.testing.assert_array_equal(actual.image[0].read(), padded)


def test_resampling_samples_the_same_points_however_the_tissue_is_padded(tmp_path, image, supervoxels):
    grid, labels = Grid((10.0, 10.0, 10.0)), supervoxels[8:20, :90, :140]
    expected = dataset_of(tmp_path / "plain", labels, grid, image=image)
    actual = dataset_of(
        tmp_path / "padded",
        np.pad(labels, ((4, 2), (5, 7), (33, 1))),
        grid,
        image=np.pad(image, ((4, 2), (5, 7), (33, 1))),
    )
    np.testing.assert_array_equal(read_model_images(actual), read_model_images(expected))
    np.testing.assert_array_equal(actual.labels_on(GRID).read(), expected.labels_on(GRID).read())
    assert actual.labels_on(GRID).box == actual.standardised_image(GRID).box
    actual_labels, expected_labels = (it.model_input.restore_labels(it.labels_on(GRID)) for it in (actual, expected))
    np.testing.assert_array_equal(actual_labels.read(actual.model_input.region.box), expected_labels.read())


def test_each_side_may_have_its_own_fill_value(image):
    padded = np.pad(image, ((2, 2), (5, 70), (9, 4)), constant_values=((255, 0), (0, 255), (128, 0)))
    region = create_model_input(padded).region
    assert (region.box, region.margins) == (Box.of_shape(image.shape, np.add(OFFSET, (2, 5, 9))), {})


@pytest.mark.parametrize(("angle", "max_shift"), [(0, 9), (0.05, 3), (0.5, 0), (0.8, 6)])
def test_ragged_and_rotated_padding_is_masked_whatever_its_value(tmp_path, image, angle, max_shift):
    is_padding = create_aligned_mask(image.shape, angle, max_shift)
    image = image.astype(np.uint16) * 16 + 20000
    black, white = (import_image(tmp_path / str(fill), np.where(is_padding, fill, image)) for fill in (0, 65535))
    mask = read_padding_mask(white.model_input.region, image.shape)
    assert mask[is_padding].all() and not mask[~ndimage.maximum_filter(is_padding, (1, 3, 3))].any()
    for grid in (GRID, COARSE_GRID, Grid((20.0, 10.0, 10.0))):
        np.testing.assert_array_equal(read_model_images(black, grid), read_model_images(white, grid))
    standardized = white.standardised_image(GRID).read(white.box)
    assert not standardized[mask].any() and standardized[~mask].std() == pytest.approx(1, abs=0.01)


def test_a_lost_section_is_not_padding_and_a_torn_one_is_crossed(image):
    image[3:5] = 0
    assert not create_model_input(image).is_padded
    image[8, :, :50] = 255
    model_input = create_model_input(image)
    assert read_padding_mask(model_input.region, image.shape)[8, :, :50].all()
    assert not read_padding_mask(model_input.tissue_region, image.shape).any()


def test_the_background_of_a_piecewise_constant_image_is_not_padding():
    image = np.full((20, 70, 130), 30, np.uint8)
    image[4:9, 20:29, 5:100], image[4:15, 29:38, 50:100] = 200, 120
    assert not create_model_input(image).is_padded


def test_an_ordinary_image_keeps_its_cache_keys_and_its_imported_statistics(tmp_path, image):
    dataset = import_image(tmp_path, image)
    assert dataset.model_input.cache_inputs == ()
    assert dataset.model_input.intensity_range == dataset.manifest.display_range
    np.testing.assert_array_equal(dataset.grey_levels(GRID).read(), image)


def test_an_inverted_image_reads_exactly_as_the_normal_one(tmp_path, image):
    normal, inverted = import_image(tmp_path / "normal", image), import_image(tmp_path / "inverted", 255 - image)
    np.testing.assert_array_equal(read_model_images(inverted), read_model_images(normal))
    assert inverted.model_input.cache_inputs != normal.model_input.cache_inputs


@pytest.mark.parametrize("name", ["mouse_val", "mouse_val_12nm", "fly_train", "fly_val"])
def test_polarity_of_real_tissue_is_detected_and_saturation_is_not_padding(real_data, name):
    with h5py.File(real_data / f"{name}.h5") as file:
        raw, grid = file["raw"][:24, :200, :200], Grid(tuple(file["raw"].attrs["resolution"].tolist()))
    equalized = (255 * np.cumsum(np.bincount(raw.ravel()))[raw] / raw.size).astype(np.uint8)
    saturated = raw.clip(*np.percentile(raw, (5, 90)).astype(np.uint8))
    for variant in (raw, equalized, saturated, (255 * (raw / 255) ** 2.2).astype(np.uint8)):
        assert create_model_input(variant, grid).cache_inputs == ()
        assert create_model_input(255 - variant, grid).is_inverted
    rotated = ndimage.rotate(255 - raw, 20, (1, 2), order=1)
    assert create_model_input(rotated, grid).is_inverted


@pytest.mark.parametrize("levels", [[128] * 8, range(8, 16)])
@pytest.mark.parametrize("pad_width", [0, 5])
def test_a_constant_image_is_refused(levels, pad_width):
    image = np.broadcast_to(np.array(levels, np.uint8)[:, None, None], (8, 40, 50))
    with pytest.raises(EmptyError, match="constant in every section"):
        create_model_input(np.pad(image, pad_width)).cache_measurements()


def test_damaged_measurements_are_repeated(tmp_path, image):
    dataset = import_image(tmp_path, np.pad(255 - image, PAD_WIDTHS))
    expected = read_model_images(dataset)
    paths = list(dataset.cache.glob("image-*"))
    assert len(paths) == 3
    for path in paths:
        path.write_bytes(path.read_bytes()[:20])
    np.testing.assert_array_equal(read_model_images(Dataset(tmp_path)), expected)
