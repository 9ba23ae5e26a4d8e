"""Each convention by which a file states its axes, voxel size and offset gives the same volume, or a refusal."""

import json

import h5py
import mrcfile
import numpy as np
import pytest
import tensorstore as ts
import tifffile

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.sources import Placement, open_overlaid, open_sources
from tests.remote import hosting

IMAGE = np.random.default_rng(0).integers(1, 255, (5, 7, 9), np.uint8)
SIZE, OFFSET = (40.0, 12.0, 8.0), (7, 203, 101)
OFFSET_NM = np.multiply(OFFSET, SIZE).tolist()
COSEM_TRANSFORM = {"axes": list("zyx"), "scale": SIZE, "translate": OFFSET_NM, "units": ["nm"] * 3}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_array(path, array, driver, attributes=None):
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": str(path)}}
    if driver == "zarr":
        write_json(path / ".zattrs", attributes or {})
    else:
        spec["metadata"] = {"attributes": attributes or {}} if driver == "zarr3" else attributes or {}
    ts.open(spec, create=True, shape=array.shape, dtype=array.dtype).result().write(array).result()
    return path


def write_hdf5(directory, array, name="raw", **attributes):
    with h5py.File(directory / "v.h5", "a") as file:
        file.create_dataset(name, data=array).attrs.update(attributes)
    return f"{directory}/v.h5:/{name}"


def write_ome(path, levels, names="zyx", unit="nanometer"):
    """Write a group with one array for each (array, scale, translation)."""
    datasets = []
    for index, (array, scale, translation) in enumerate(levels):
        write_array(path / f"s{index}", array, "zarr")
        transforms = [{"type": "scale", "scale": scale}]
        transforms += [{"type": "translation", "translation": translation}] if translation else []
        datasets.append({"path": f"s{index}", "coordinateTransformations": transforms})
    axes = [{"name": name, "type": "space", "unit": unit} for name in names]
    write_json(path / ".zattrs", {"multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets}]})
    return str(path)


def open_volume(source, **overrides):
    return open_sources([str(source)], Placement(**overrides))[0]


def write_paintera_level(directory):
    write_json(directory / "v.n5/data/attributes.json", {"resolution": [4, 6, 40], "offset": OFFSET_NM[::-1]})
    return write_array(directory / "v.n5/data/s1", IMAGE.T, "n5", {"downsamplingFactors": [2, 2, 1]})


def write_paintera_group_without_s0(directory):
    write_json(directory / "v.n5/attributes.json", {"painteraData": {"type": "raw"}})
    return write_paintera_level(directory).parents[1]


def write_n5_with_listed_factors(directory):
    group = {"pixelResolution": {"dimensions": [0.004, 0.006, 0.04], "unit": "um"}, "scales": [[1] * 3, [2, 2, 1]]}
    write_json(directory / "v.n5/attributes.json", group | {"offset": [nm / 1000 for nm in OFFSET_NM[::-1]]})
    return write_array(directory / "v.n5/s1", IMAGE.T, "n5")


def write_cosem_n5(directory):
    return write_array(directory / "v.n5/s0", IMAGE.T, "n5", {"transform": COSEM_TRANSFORM})


def write_cosem_zarr_group(directory):
    write_json(
        directory / "v.zarr/.zattrs", {"multiscales": [{"datasets": [{"path": "a", "transform": COSEM_TRANSFORM}]}]}
    )
    return write_array(directory / "v.zarr/a", IMAGE, "zarr").parent


def write_uppercase_ome(directory):
    level = (IMAGE.T, [nm / 1000 for nm in SIZE[::-1]], [nm / 1000 for nm in OFFSET_NM[::-1]])
    return write_ome(directory / "v.zarr", [level], "XYZ", "micrometer")


def write_ome_level_with_center_translation(directory):
    center = ((np.add(OFFSET, 0.5)) * SIZE).tolist()
    return write_ome(directory / "v.zarr", [(IMAGE[:1], (40, 6, 4), None), (IMAGE, SIZE, center)]) + "/s1"


def write_ome_with_empty_finest_scale(directory):
    return write_ome(
        directory / "v.zarr", [(np.zeros((5, 14, 18), np.uint8), (40, 6, 4), None), (IMAGE, SIZE, OFFSET_NM)]
    )


def write_ome_0_6(directory):
    steps = [{"type": "scale", "scale": SIZE}, {"type": "translation", "translation": OFFSET_NM}]
    transform = {"type": "sequence", "output": {"name": "world"}, "transformations": steps}
    systems = [
        {"name": name, "axes": [{"name": axis, "unit": unit} for axis in "zyx"]}
        for name, unit in (("other", "meter"), ("world", "nanometer"))
    ]
    multiscale = {"coordinateSystems": systems, "datasets": [{"path": "a/b", "coordinateTransformations": [transform]}]}
    write_json(
        directory / "v.zarr/zarr.json", {"node_type": "group", "attributes": {"ome": {"multiscales": [multiscale]}}}
    )
    return write_array(directory / "v.zarr/a/b", IMAGE, "zarr3").parents[1]


def write_webknossos_level(directory, **changes):
    padded = np.zeros((1, 128, 256, 32), np.uint8)
    padded[0, 101:110, 203:210, 7:12] = IMAGE.T
    box = {"topLeft": [202, 406, 7], "width": 18, "height": 14, "depth": 5}
    mags = [{"mag": [2, 2, 1], "path": "./color/2-2-1", "axisOrder": {"c": 0, "x": 1, "y": 2, "z": 3}}]
    layer = {"name": "color", "dataFormat": "zarr3", "boundingBox": box, "mags": mags} | changes
    properties = {"scale": {"factor": [4, 6, 40], "unit": "nanometer"}, "dataLayers": [layer]}
    write_json(directory / "dataset/datasource-properties.json", properties)
    return write_array(directory / "dataset/color/2-2-1", padded, "zarr3")


def write_webknossos_layer(directory):
    return write_webknossos_level(directory).parent


def write_ilastik(directory):
    tags = json.dumps({"axes": [{"key": key, "resolution": 0} for key in "txyzc"]})
    geometry = {"element_size_um": np.divide(SIZE, 1000), "voxel_offset": OFFSET[::-1]}
    return write_hdf5(directory, IMAGE.T[None, ..., None], axistags=tags, **geometry)


def write_dimension_labels_and_group_attributes(directory):
    source = write_hdf5(directory, IMAGE.transpose(1, 2, 0), "a/b/raw")
    with h5py.File(directory / "v.h5", "a") as file:
        file["a"].attrs.update(resolution=np.roll(SIZE, -1), offset=np.roll(OFFSET_NM, -1), units=np.bytes_("NM"))
        for dimension, label in zip(file["a/b/raw"].dims, "YXZ", strict=True):
            dimension.label = label
    return source


def write_chunkflow(directory):
    write_hdf5(directory, SIZE, "voxel_size")
    write_hdf5(directory, OFFSET, "voxel_offset")
    return write_hdf5(directory, IMAGE, "main")


def write_singleton_axes(directory):
    return write_hdf5(directory, IMAGE[None, :, None, ..., None], resolution=SIZE, offset=OFFSET_NM)


def write_blosc_hdf5(directory):
    import hdf5plugin

    with h5py.File(directory / "v.h5", "w") as file:
        file.create_dataset("g/s0", data=IMAGE, **hdf5plugin.Blosc())
        file["g"].attrs.update(resolution=SIZE, offset=OFFSET_NM)
    return f"{directory}/v.h5:/g"


def write_mrc_with_permuted_axes(directory):
    with mrcfile.new(directory / "v.mrc", IMAGE.transpose(2, 0, 1).astype(">i2")) as mrc:
        mrc.header.maps, mrc.header.mapr, mrc.header.mapc = 1, 3, 2
        mrc.header.nzstart, mrc.header.nystart, mrc.header.nxstart = np.roll(OFFSET, 1)
        mrc.voxel_size = tuple(np.multiply(SIZE[::-1], 10))
    return directory / "v.mrc"


def write_imod_unsigned_bytes(directory):
    with mrcfile.new(directory / "v.rec", IMAGE.view(np.int8)) as mrc:
        mrc.voxel_size, mrc.header.origin = tuple(np.multiply(SIZE[::-1], 10)), tuple(np.multiply(OFFSET_NM[::-1], -10))
        mrc.set_extended_header(np.zeros(40, "V1"))
    with (directory / "v.rec").open("r+b") as file:
        file.seek(152)
        file.write(b"IMOD")
    return directory / "v.rec"


def write_imagej_with_origin(directory):
    metadata = {"axes": "ZYX", "spacing": 0.04, "unit": "micron", "zorigin": -7, "yorigin": -203, "xorigin": -101}
    tifffile.imwrite(directory / "v.tif", IMAGE, imagej=True, resolution=(1000 / 8, 1000 / 12), metadata=metadata)
    return directory / "v.tif"


@pytest.mark.parametrize("write", [
    write_paintera_level, write_paintera_group_without_s0, write_n5_with_listed_factors, write_cosem_n5,
    write_cosem_zarr_group, write_uppercase_ome, write_ome_level_with_center_translation,
    write_ome_with_empty_finest_scale, write_ome_0_6, write_webknossos_level, write_webknossos_layer, write_ilastik,
    write_dimension_labels_and_group_attributes, write_chunkflow, write_singleton_axes, write_blosc_hdf5,
    write_mrc_with_permuted_axes, write_imod_unsigned_bytes, write_imagej_with_origin,
])  # fmt: skip
def test_stated_geometry_is_honored_on_a_disk_and_on_a_server(tmp_path, write):
    source = str(write(tmp_path))
    with hosting(tmp_path) as host:
        for volume in map(open_volume, (source, source.replace(str(tmp_path), host.url))):
            assert (volume.grid, volume.box) == (Grid(SIZE), Box.of_shape(IMAGE.shape, OFFSET))
            np.testing.assert_array_equal(volume.read(), IMAGE)


def test_a_scalar_resolution_applies_to_every_axis(tmp_path):
    assert open_volume(write_hdf5(tmp_path, IMAGE, resolution=8)).grid == Grid((8, 8, 8))


def test_an_offset_without_a_voxel_size_is_divided_by_the_flag(tmp_path):
    assert open_volume(write_hdf5(tmp_path, IMAGE, offset=OFFSET_NM), voxel_size_nm=SIZE).box.start == OFFSET


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"resolution": (0.04, 0.008, 0.008)}, "0.008x0.008x0.04 nm, is implausible"),
        ({"element_size_um": (1, 1, 1)}, "implausible"),
        ({"resolution": (1, 1, 1)}, "does not state"),
        ({"resolution": (40, 8, 8), "units": "pixel"}, "does not state"),
        ({"resolution": (8, 8)}, "needs 3 numbers"),
        ({"resolution": (40, -8, 8)}, "negative axis"),
    ],
)
def test_an_unusable_voxel_size_is_refused(tmp_path, attributes, expected):
    source = write_hdf5(tmp_path, IMAGE, **attributes)
    with pytest.raises(InputError, match=expected):
        open_volume(source)
    assert open_volume(source, voxel_size_nm=SIZE).grid == Grid(SIZE)
    with pytest.raises(InputError, match="implausible"):
        open_volume(source, voxel_size_nm=(0.04, 0.008, 0.008))


def test_geometry_that_cannot_be_honored_is_refused(tmp_path):
    write_json(tmp_path / "v.n5/attributes.json", {"resolution": [4, 4, 40]})
    with pytest.raises(InputError, match="does not state"):
        open_volume(write_array(tmp_path / "v.n5/s2", IMAGE.T, "n5"))
    with pytest.raises(InputError, match="multisets"):
        open_volume(write_array(tmp_path / "v.n5/ids", IMAGE.T, "n5", {"isLabelMultiset": True}))
    metadata = write_ome_0_6(tmp_path) / "zarr.json"
    metadata.write_text(metadata.read_text().replace('"translation"', '"rotation"'))
    with pytest.raises(InputError, match="'rotation'"):
        open_volume(metadata.parent)
    with pytest.raises(InputError, match="WKW"):
        open_volume(write_webknossos_level(tmp_path, dataFormat="wkw").parent)
    with pytest.raises(InputError, match="layers: color"):
        open_volume(tmp_path / "dataset")


EM = np.random.default_rng(0).integers(1, 255, (2, 16, 16), np.uint8)


@pytest.mark.parametrize(
    ("image_center_nm", "labels_nm", "labels_center_nm", "expected_start"),
    [
        (0, 2, 13, 8),  # A finer crop on the corner of EM voxel 2.
        (4, 2, 17, 8),
        (0, 16, 12, 1),  # A coarser crop that starts on an odd EM voxel.
        (0, 32, 12, 0),
        (0, 32, 0, 0),  # The writer put corners in its translations.
        (32, 32, 64, 8),
        (0, 24, None, 0),
    ],
)
def test_ome_labels_align_with_their_image(tmp_path, image_center_nm, labels_nm, labels_center_nm, expected_start):
    labels = np.arange(1, 19, dtype=np.uint32).reshape(2, 3, 3)
    center = None if labels_center_nm is None else [0, labels_center_nm, labels_center_nm]
    image_source = write_ome(tmp_path / "em.zarr", [(EM, (40, 8, 8), [0, image_center_nm, image_center_nm])])
    labels_source = write_ome(tmp_path / "ids.zarr", [(labels, (40, labels_nm, labels_nm), center)])
    _, ids = open_overlaid(image_source, labels_source, Placement(), Placement())
    factor = max(labels_nm // 8, 1)
    assert ids.box.start == (0, expected_start, expected_start)
    np.testing.assert_array_equal(ids.read(), labels.repeat(factor, 1).repeat(factor, 2))


def test_a_scale_is_chosen_by_index_or_name_and_the_segmentation_follows(tmp_path):
    levels = [(EM[:, ::step, ::step], (40, 8 * step, 8 * step), None) for step in (1, 2, 4)]
    image, labels = write_ome(tmp_path / "em.zarr", levels), write_ome(tmp_path / "ids.zarr", levels[1:])
    for scale in ("2", "s2"):
        for volume in open_overlaid(image, labels, Placement(scale=scale), Placement()):
            assert volume.grid == Grid((40, 32, 32)) and np.array_equal(volume.read(), levels[2][0])
    assert open_overlaid(image, labels, Placement(scale="2"), Placement(scale="0"))[1].grid == Grid((40, 16, 16))
    with pytest.raises(InputError, match=r"scales 0 \(s0\), 1 \(s1\), 2 \(s2\)"):
        open_volume(image, scale="3")


def test_a_sparse_finest_scale_is_not_taken_for_empty(tmp_path):
    labels = np.zeros((2, 512, 512), np.uint8)
    labels[:, 160:168, 160:168] = 5
    levels = [(labels[:, ::step, ::step], (40, 8 * step, 8 * step), None) for step in (1, 2, 4, 8)]
    assert open_volume(write_ome(tmp_path / "v.zarr", levels)).grid == Grid((40, 8, 8))
