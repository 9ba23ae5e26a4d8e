import json

import h5py
import numpy as np
import pytest
import tensorstore as ts
import tifffile
from cloudvolume import CloudVolume
from PIL import Image

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.sources import Placement, open_overlaid, open_sources
from tests.support import BIG, OFFSET

LABELS = np.arange(5 * 7 * 9, dtype=np.uint64).reshape(5, 7, 9) + np.uint64(BIG)
SIZE = (40.0, 6.0, 4.0)
ORIGIN_NM = np.multiply(OFFSET, SIZE).tolist()


def write_tensorstore(path, array, driver, **metadata):
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": str(path)}, "metadata": metadata}
    ts.open(spec, create=True, shape=array.shape, dtype=array.dtype).result().write(array).result()


def hdf5(folder):
    with h5py.File(folder / "A Volume.H5", "w") as file:
        file.create_dataset("volumes/ids", data=LABELS.astype(">u8")).attrs.update(resolution=SIZE, offset=ORIGIN_NM)
    return f"{folder}/A Volume.H5:/volumes/ids"


def zarr3_in_xyz_order(folder):
    attributes = {"voxel_size": SIZE[::-1], "offset": ORIGIN_NM[::-1]}
    write_tensorstore(folder / "v #1.zarr", LABELS.T, "zarr3", dimension_names=["x", "y", "z"], attributes=attributes)
    return str(folder / "v #1.zarr")


def ome_zarr(folder):
    write_tensorstore(folder / "v.zarr" / "s0", LABELS[None], "zarr")
    steps = [{"scale": [1, *np.divide(SIZE, 1000)]}, {"translation": [0, *np.divide(ORIGIN_NM, 1000)]}]
    axes = [{"name": "c"}, *({"name": axis, "unit": "micrometer"} for axis in "zyx")]
    multiscale = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    (folder / "v.zarr" / ".zattrs").write_text(json.dumps({"multiscales": [multiscale]}))
    return str(folder / "v.zarr")


def precomputed_with_gz_chunks(folder):
    options = {"resolution": SIZE[::-1], "voxel_offset": OFFSET[::-1], "chunk_size": (4, 4, 4), "compress": "gzip"}
    CloudVolume.from_numpy(LABELS.T, f"file://{folder}/v", layer_type="segmentation", progress=False, **options)
    assert list(folder.glob("v/*/*.gz"))
    return f"precomputed://file://{folder}/v"


@pytest.mark.parametrize("write", [hdf5, zarr3_in_xyz_order, ome_zarr, precomputed_with_gz_chunks])
def test_each_format_gives_the_same_voxels_and_geometry(tmp_path, write):
    (volume,) = open_sources([write(tmp_path)], Placement())
    assert (volume.grid, volume.box) == (Grid(SIZE), Box.of_shape(LABELS.shape, OFFSET))
    np.testing.assert_array_equal(volume.read(), LABELS)
    np.testing.assert_array_equal(volume.read(volume.box.grow(-2)), LABELS[2:-2, 2:-2, 2:-2])


def test_a_bare_array_takes_its_geometry_from_flags_or_from_its_partner(tmp_path):
    np.save(tmp_path / "xyz.npy", LABELS.T)
    np.save(tmp_path / "zyx.npy", LABELS)
    (flagged,) = open_sources([str(tmp_path / "xyz.npy")], Placement("XYZ", SIZE, OFFSET))
    partnered, _ = open_sources([str(tmp_path / "zyx.npy"), hdf5(tmp_path)], Placement())
    for volume in (flagged, partnered):
        assert (volume.grid, volume.box.start) == (Grid(SIZE), OFFSET)
        np.testing.assert_array_equal(volume.read(), LABELS)
    with pytest.raises(InputError, match="--voxel-size"):
        open_sources([str(tmp_path / "zyx.npy")], Placement())


@pytest.mark.parametrize(
    ("image", "labels", "start"),
    [
        ("cloudvolume_gz/raw", "cloudvolume_gz/segmentation", OFFSET),
        ("ome_0.4/raw.zarr", "ome_0.4/segmentation.zarr", OFFSET),
        ("cremi_style.hdf:/volumes/raw", "cremi_style.hdf:/volumes/labels/neuron_ids", OFFSET),
        ("volume.n5/raw", "volume.n5/segmentation", (0, 0, 0)),
    ],
)
def test_files_written_by_other_tools(real_data, image, labels, start):
    expected = np.load(real_data / "formats" / "expected_zyx.npz")
    volumes = open_sources([f"{real_data}/formats/{name}" for name in (image, labels)], Placement())
    for volume, name in zip(volumes, ("raw", "segmentation"), strict=True):
        assert (volume.grid, volume.box.start) == (Grid((30, 18, 18)), start)
        np.testing.assert_array_equal(volume.read(), expected[name])


def test_pictures_written_by_other_tools(real_data):
    raw = np.load(real_data / "formats" / "expected_zyx.npz")["raw"]
    (stack,) = open_sources([f"{real_data}/formats/imagej_16bit.tif"], Placement())
    (slices,) = open_sources([f"{real_data}/formats/slices_unpadded"], Placement(voxel_size_nm=SIZE))
    assert stack.grid == Grid((30, 18, 18)) and np.array_equal(stack.read(), raw.astype(np.uint16) * 16 + 20000)
    np.testing.assert_array_equal(slices.read(), raw)


GREY = np.random.default_rng(0).integers(0, 2**16, (12, 7, 9), np.uint16)


def test_tiffs_state_their_voxel_size_in_several_ways(tmp_path):
    ome = {f"PhysicalSize{axis}": nm / 1000 for axis, nm in zip("ZYX", SIZE, strict=True)} | {"axes": "ZYX"}
    tifffile.imwrite(tmp_path / "a.ome.tif", GREY, metadata=ome, compression="lzw")
    imagej = {"spacing": 40, "unit": "nm", "axes": "ZYX"}
    tifffile.imwrite(tmp_path / "b.TIF", GREY, imagej=True, byteorder=">", resolution=(1 / 4, 1 / 6), metadata=imagej)
    for section in GREY:
        tifffile.imwrite(tmp_path / "c.tiff", section, append=True)
    for name, size in (("a.ome.tif", None), ("b.TIF", None), ("c.tiff", SIZE)):
        (volume,) = open_sources([str(tmp_path / name)], Placement(voxel_size_nm=size))
        assert volume.grid == Grid(SIZE) and np.array_equal(volume.read(), GREY)
    with pytest.raises(InputError, match="--voxel-size"):
        open_sources([str(tmp_path / "c.tiff")], Placement())


def test_slices_come_in_numerical_order_and_doubtful_folders_are_refused(tmp_path):
    def read():
        return open_sources([str(tmp_path)], Placement(voxel_size_nm=SIZE))[0].read()

    for z, section in enumerate(GREY):
        Image.fromarray(section).save(tmp_path / f"run2 z{z}.png")
    (tmp_path / "._run2 z1.png").touch()
    np.testing.assert_array_equal(read(), GREY)
    Image.fromarray(GREY[0, :5]).save(tmp_path / "run2 z4.png")
    with pytest.raises(InputError, match=r"z4\.png differs"):
        read()
    (tmp_path / "run2 z4.png").rename(tmp_path / "overview.png")
    with pytest.raises(InputError, match="several series"):
        read()
    (tmp_path / "overview.png").unlink()
    with pytest.raises(InputError, match=r"between run2 z3\.png and run2 z5\.png"):
        read()


def test_a_coarser_and_smaller_segmentation_lands_on_its_part_of_the_image(tmp_path):
    np.save(image := str(tmp_path / "em.npy"), em := np.random.default_rng(0).integers(1, 255, (12, 40, 50), np.uint8))
    np.save(labels := str(tmp_path / "ids.npy"), LABELS)
    placement, coarse = Placement(None, (40, 3, 2), (0, 100, 200)), Placement(None, SIZE, (2, 55, 120))
    grey, ids = open_overlaid(image, labels, placement, coarse)
    assert (grey.grid, grey.box) == (ids.grid, ids.box) == (Grid((40, 3, 2)), Box((2, 110, 240), (7, 124, 250)))
    np.testing.assert_array_equal(grey.read(), em[2:7, 10:24, 40:])
    np.testing.assert_array_equal(ids.read(), LABELS[..., :5].repeat(2, 1).repeat(2, 2))
    for own, asked in (
        (Placement(), "voxel-size"),
        (Placement(None, SIZE), "offset"),
        (Placement(None, SIZE, (50, 0, 0)), "overlap"),
    ):
        with pytest.raises(InputError, match=asked):
            open_overlaid(image, labels, placement, own)
