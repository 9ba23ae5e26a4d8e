"""Voxel values come out as their writer meant them, and damaged or missing data is an error."""

import gzip
import json

import h5py
import numpy as np
import pytest
import tensorstore as ts
import tifffile
from cloudvolume import CloudVolume
from PIL import Image

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.sources import Placement, open_sources

SIZE = (40.0, 8.0, 8.0)
IMAGE = np.random.default_rng(0).integers(1, 255, (8, 7, 9), np.uint8)
LABELS = IMAGE.astype(np.uint32) * 40_000


def read_image(source, axes=None):
    return open_sources([str(source)], Placement(axes, SIZE))[0].read()


def read_labels(source):
    np.save(image := source.parent / "image.npy", IMAGE)
    return open_sources([str(image), str(source)], Placement(voxel_size_nm=SIZE))[1].read()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("boundaries", [(2, 4, 6), (5,), (1, 3)])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"metadata": None}])
def test_a_tiff_appended_in_slabs_has_all_its_sections(tmp_path, boundaries, options):
    # tifffile stores a slab of three sections as one planar RGB page.
    for slab in np.split(IMAGE, boundaries):
        tifffile.imwrite(tmp_path / "v.tif", slab, append=True, **options)
    np.testing.assert_array_equal(read_image(tmp_path / "v.tif"), IMAGE)


def test_a_tiff_concatenated_from_imagej_slices_has_all_its_sections(tmp_path):
    with tifffile.TiffWriter(tmp_path / "v.tif") as writer:
        for section in IMAGE:
            writer.write(section, description="ImageJ=1.54f\nunit=nm\n", metadata=None)
    np.testing.assert_array_equal(read_image(tmp_path / "v.tif"), IMAGE)


def test_a_tiff_thumbnail_is_not_a_section(tmp_path):
    tifffile.imwrite(tmp_path / "v.tif", IMAGE[0, :3, :5], subfiletype=1)
    tifffile.imwrite(tmp_path / "v.tif", IMAGE[None, :, None], append=True)
    np.testing.assert_array_equal(read_image(tmp_path / "v.tif"), IMAGE)


@pytest.mark.parametrize(
    "options",
    [{"photometric": "miniswhite"}, {"colormap": np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))}],
)
def test_an_inverted_tiff_inverts_gray_levels_and_not_labels(tmp_path, options):
    (tmp_path / "slices").mkdir()
    tifffile.imwrite(tmp_path / "v.tif", IMAGE, **options)
    for z, section in enumerate(IMAGE):
        tifffile.imwrite(tmp_path / f"slices/{z}.tif", section, **options)
    for source in (tmp_path / "v.tif", tmp_path / "slices"):
        np.testing.assert_array_equal(read_image(source), 255 - IMAGE)
        np.testing.assert_array_equal(read_labels(source), IMAGE)


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (IMAGE[:3], {"photometric": "rgb", "planarconfig": "separate"}),
        (IMAGE[:3], {"imagej": True, "metadata": {"axes": "CYX"}}),
        (IMAGE[:3], {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}),
        (IMAGE[:3].T, {"photometric": "rgb"}),
        (IMAGE.reshape(4, 2, 7, 9), {"imagej": True}),
    ],
)
def test_channels_are_not_taken_for_sections(tmp_path, array, options):
    tifffile.imwrite(tmp_path / "v.tif", array, **options)
    with pytest.raises(InputError, match="one channel is needed"):
        read_image(tmp_path / "v.tif")
    if array.shape == IMAGE[:3].shape:
        np.testing.assert_array_equal(read_image(tmp_path / "v.tif", "zyx"), array)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None, "compression": "zlib"}])
def test_a_truncated_tiff_is_never_a_shorter_or_blanker_volume(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "v.tif", IMAGE, **options)
    content = path.read_bytes()
    for size in range(1, len(content), 37):
        (path := tmp_path / f"{size}.tif").write_bytes(content[:size])
        try:
            voxels = read_image(path)
        except InputError:
            continue
        np.testing.assert_array_equal(voxels, IMAGE)


def test_label_slices_may_be_vast_rgb_gray_rgb_or_indexed(tmp_path):
    def write_slices(name, images):
        (tmp_path / name).mkdir()
        for z, image in enumerate(images):
            image.save(tmp_path / name / f"s{z:03}.png")
        return tmp_path / name

    labels = LABELS.copy()
    labels[0] = 0x010101  # A gray section of a colored stack.
    rgb = np.stack([labels >> 16, labels >> 8, labels], -1).astype(np.uint8)
    np.testing.assert_array_equal(read_labels(write_slices("vast", map(Image.fromarray, rgb))), labels)
    with pytest.raises(InputError, match="in color"):
        read_image(tmp_path / "vast")
    gray = write_slices("gray", (Image.fromarray(section).convert("RGB") for section in IMAGE))
    indexed = [Image.fromarray(section) for section in IMAGE]
    for image in indexed:
        image.putpalette(np.random.default_rng(0).bytes(768))
    for source in (gray, write_slices("indexed", indexed)):
        np.testing.assert_array_equal(read_labels(source), IMAGE)


def test_float_labels_are_accepted_only_if_they_are_exact(tmp_path):
    np.save(path := tmp_path / "ids.npy", LABELS.astype(np.float32))
    assert read_labels(path).tolist() == LABELS.tolist()
    for value in (0.5, np.nan, np.inf, 2**24 + 1):
        np.save(path, np.where(IMAGE > 9, 1, value).astype(np.float32))
        with pytest.raises(InputError, match="must be integers"):
            read_labels(path)


def test_an_ffn_archive_is_read_without_its_pickles(tmp_path):
    np.savez_compressed(path := tmp_path / "seg-30_20_10.npz", segmentation=LABELS, origins=np.array({}))
    (volume,) = open_sources([str(path)], Placement(voxel_size_nm=SIZE))
    assert volume.box.start == (10, 20, 30) and np.array_equal(volume.read(), LABELS)
    with pytest.raises(InputError, match="holds segmentation, origins"):
        read_image(f"{path}:/ids")


def test_bigdataviewer_int16_is_uint16(tmp_path):
    expected = IMAGE.astype(np.uint16) * 257
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.update({"s00/resolutions": np.ones((1, 3)), "t00000/s00/0/cells": expected.view(np.int16)})
    np.testing.assert_array_equal(read_image(f"{tmp_path}/v.h5:/t00000/s00/0/cells"), expected)


def test_a_virtual_dataset_needs_all_its_sources(tmp_path):
    layout = h5py.VirtualLayout(IMAGE.shape, IMAGE.dtype)
    for index, part in enumerate(np.split(IMAGE, 2)):
        with h5py.File(tmp_path / f"{index}.h5", "w") as file:
            file["raw"] = part
        layout[4 * index : 4 * index + 4] = h5py.VirtualSource(f"{index}.h5", "raw", part.shape)
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.create_virtual_dataset("raw", layout)
        file["link"] = h5py.ExternalLink("1.h5", "raw")
    np.testing.assert_array_equal(read_image(f"{tmp_path}/v.h5:/raw"), IMAGE)
    (tmp_path / "1.h5").unlink()
    for name in ("raw", "link"):
        with pytest.raises(InputError, match=r"1\.h5:raw, which is missing"):
            read_image(f"{tmp_path}/v.h5:/{name}")
    h5py.File(tmp_path / "1.h5", "w").close()
    with pytest.raises(InputError, match=r"1\.h5:raw, which is missing"):
        read_image(f"{tmp_path}/v.h5:/raw")


def test_a_truncated_external_file_is_refused(tmp_path):
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.create_dataset("raw", data=IMAGE, external=tmp_path / "raw.bin")
    np.testing.assert_array_equal(read_image(f"{tmp_path}/v.h5:/raw"), IMAGE)
    (tmp_path / "raw.bin").write_bytes(IMAGE[1:].tobytes())
    with pytest.raises(InputError, match=r"raw\.bin is truncated"):
        read_image(f"{tmp_path}/v.h5:/raw")


@pytest.mark.parametrize("driver", ["zarr", "zarr3", "n5"])
def test_a_truncated_zarr_or_n5_chunk_is_refused(tmp_path, driver):
    spec = {"driver": driver, "kvstore": f"file://{tmp_path}/"}
    ts.open(spec, create=True, shape=IMAGE.shape, dtype=IMAGE.dtype).result().write(IMAGE).result()
    (chunk,) = (path for path in tmp_path.rglob("0*") if path.is_file())
    for size in (30, 0):
        chunk.write_bytes(chunk.read_bytes()[:size])
        with pytest.raises(InputError, match="could not be read"):
            read_image(tmp_path)


def write_precomputed(path, array, encoding):
    options = {"resolution": SIZE[::-1], "chunk_size": (8, 8, 8), "compress": False, "progress": False}
    layer_type = "segmentation" if array.dtype == np.uint32 else "image"
    CloudVolume.from_numpy(array.T, f"file://{path}", encoding=encoding, layer_type=layer_type, **options)
    return next(path.glob("*/0-8_*"))


@pytest.mark.parametrize(
    ("encoding", "array"),
    [
        ("compressed_segmentation", LABELS),
        ("crackle", LABELS),
        ("raw", IMAGE),
        ("jpeg", IMAGE),
        ("fpzip", IMAGE / np.float32(3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_truncated_chunk_is_named_and_gzip_needs_no_suffix(tmp_path, encoding, array):
    chunk = write_precomputed(tmp_path, array, encoding)
    content, expected = chunk.read_bytes(), read_image(tmp_path)
    chunk.write_bytes(gzip.compress(content))
    np.testing.assert_array_equal(read_image(tmp_path), expected)
    for size in range(0, len(content), len(content) // 32 * 4):
        for damaged in (content[:size], gzip.compress(content[:size]), gzip.compress(content)[: size // 8]):
            chunk.write_bytes(damaged)
            with pytest.raises(InputError, match=f"chunk {chunk.name} is damaged"):
                read_image(tmp_path)


def test_raw_voxels_may_begin_like_gzip_and_suffixes_may_be_mixed(tmp_path):
    image = IMAGE.copy()
    image[0, 0, :3] = list(gzip.compress(b"")[:3])
    other = write_precomputed(tmp_path, image, "raw").with_name("8-9_0-7_0-8")
    other.with_suffix(".gz").write_bytes(gzip.compress(other.read_bytes()))
    other.unlink()
    np.testing.assert_array_equal(read_image(tmp_path), image)


def test_16_bit_png_chunks_are_read_below_an_empty_scale(tmp_path):
    image = IMAGE.astype(np.uint16) * 250
    scale = {"size": image.shape[::-1], "resolution": SIZE[::-1], "encoding": "png", "png_level": 1}
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{tmp_path}/", "scale_metadata": scale}
    spec["multiscale_metadata"] = {"type": "image", "data_type": "uint16", "num_channels": 1}
    ts.open(spec, create=True).result()[..., 0].write(image.T).result()
    info = json.loads((tmp_path / "info").read_text())
    empty = {"key": "4_4_40", "resolution": [4, 4, 40], "size": [18, 14, 8], "encoding": "jxl"}
    info["scales"].insert(0, info["scales"][0] | empty)
    (tmp_path / "info").write_text(json.dumps(info))
    np.testing.assert_array_equal(read_image(f"file://{tmp_path}/|neuroglancer-precomputed:"), image)
