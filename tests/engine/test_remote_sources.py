"""Precomputed in all its forms, and sources behind servers that fail."""

import json
import os
import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
import tensorstore as ts
import tifffile
from cloudvolume import CloudVolume, Mesh, Skeleton

from pathfinder_app.jobs.create import create_from_sources
from pathfinder_app.project import Project
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.sources import Placement, open_sources
from pathfinder_engine.core.tiled_shapes import GIVEN_FOLDER, GivenShapes
from tests.remote import get_cloud_environment, hosting
from tests.support import BIG, GRID, OFFSET, run

LABELS = np.random.default_rng(0).integers(1, 6, (20, 27, 45), np.uint64) + np.uint64(BIG)
GREY = np.random.default_rng(0).integers(1, 255, LABELS.shape, np.uint8)
SHARDING = {"@type": "neuroglancer_uint64_sharded_v1", "preshift_bits": 1, "minishard_bits": 2, "shard_bits": 1}


@pytest.fixture
def host(tmp_path):
    with hosting(tmp_path) as running:
        yield running


def precomputed(path, array=LABELS, encoding="raw", compress="gzip"):
    kind = "segmentation" if array.dtype == np.uint64 else "image"
    options = {"resolution": GRID.voxel_size_nm[::-1], "voxel_offset": OFFSET[::-1], "chunk_size": (16, 16, 8)}
    CloudVolume.from_numpy(
        array.T, f"file://{path}", layer_type=kind, encoding=encoding, compress=compress, progress=False, **options
    )


def sharded(path):
    scale = {"size": LABELS.shape[::-1], "resolution": GRID.voxel_size_nm[::-1], "voxel_offset": OFFSET[::-1]}
    scale |= {"chunk_size": (8, 16, 8), "sharding": SHARDING | {"hash": "murmurhash3_x86_128", "data_encoding": "gzip"}}
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{path}/", "scale_metadata": scale}
    spec["multiscale_metadata"] = {"type": "segmentation", "data_type": "uint64", "num_channels": 1}
    ts.open(spec, create=True).result()[..., 0].write(LABELS.T).result()


def read(source):
    return open_sources([str(source)], Placement(voxel_size_nm=GRID.voxel_size_nm))[0].read()


@pytest.mark.parametrize(
    ("encoding", "compress", "array"),
    [
        *(("raw", compress, LABELS) for compress in (False, "gzip", "br", "zstd")),
        *(("raw", False, GREY.astype(dtype)) for dtype in ("int16", "int64", "float64")),
        *((encoding, "gzip", LABELS) for encoding in ("compressed_segmentation", "compresso", "crackle")),
        *((encoding, False, GREY) for encoding in ("png", "jpeg", "jxl")),
        *((encoding, False, GREY / np.float32(255)) for encoding in ("fpzip", "kempressed", "zfpc")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_encoding_reads_as_cloudvolume_reads_it(tmp_path, host, encoding, compress, array):
    precomputed(tmp_path / "v", array, encoding, compress)
    theirs = np.asarray(CloudVolume(f"file://{tmp_path}/v", progress=False)[:, :, :])[..., 0].T
    assert encoding in ("jpeg", "jxl", "kempressed") or np.array_equal(theirs, array)
    for source in (tmp_path / "v", f"precomputed://{host.url}/v"):
        np.testing.assert_array_equal(read(source), theirs)


def test_shards_are_read_in_ranges_and_a_server_without_them_is_named(tmp_path, host):
    sharded(tmp_path / "v")
    for source in (tmp_path / "v", f"{host.url}/v"):
        np.testing.assert_array_equal(read(source), LABELS)
    host.ranges = False
    with pytest.raises(InputError, match="HTTP ranges"):
        read(f"{host.url}/v")


@pytest.mark.parametrize("name", ["v.h5:/raw", "v.npy", "fortran.npy", "v.tif", "packed.tif", "v.zarr"])
def test_a_box_of_a_remote_volume_fetches_little_of_the_rest(tmp_path, host, name):
    array = np.random.default_rng(0).integers(1, 255, (256, 256, 256), np.uint8)
    spec = {"driver": "zarr3", "kvstore": f"file://{tmp_path}/v.zarr/", "chunk_layout": {"chunk": {"shape": [32] * 3}}}
    match name:
        case "v.h5:/raw":
            with h5py.File(tmp_path / "v.h5", "w") as file:
                file.create_dataset("raw", data=array, chunks=(32, 32, 32))
        case "v.npy" | "fortran.npy":
            np.save(tmp_path / name, array if name == "v.npy" else np.asfortranarray(array))
        case "v.tif" | "packed.tif":
            tifffile.imwrite(tmp_path / name, array, compression=None if name == "v.tif" else "zlib")
        case _:
            spec["schema"] = {"chunk_layout": spec.pop("chunk_layout")}
            ts.open(spec, create=True, shape=array.shape, dtype=array.dtype).result().write(array).result()
    (volume,) = open_sources([f"{host.url}/{name}"], Placement(voxel_size_nm=GRID.voxel_size_nm))
    np.testing.assert_array_equal(volume.read(Box((40, 50, 60), (50, 70, 75))), array[40:50, 50:70, 60:75])
    assert host.sent < array.size / 3


def test_a_passing_error_is_retried_and_a_lasting_one_never_becomes_zeros(tmp_path, host):
    precomputed(tmp_path / "v")
    asked = Counter()

    def at_first(path):
        asked[path] += 1
        return 503 if asked[path] == 1 and path.endswith(("info", ".gz")) else None

    host.fault = at_first
    np.testing.assert_array_equal(read(f"{host.url}/v"), LABELS)
    host.fault = lambda path: 403 if "117-133" in path else None
    with pytest.raises(InputError, match="access was refused"):
        read(f"{host.url}/v")
    host.fault = lambda path: 403
    with pytest.raises(InputError, match="access was refused"):
        read(f"{host.url}/v")


def test_a_damaged_chunk_or_a_vanished_source_is_an_error(tmp_path):
    precomputed(tmp_path / "v")
    (volume,) = open_sources([str(tmp_path / "v")], Placement())
    chunk = sorted(tmp_path.glob("v/*/*.gz"))[0]
    for content in (chunk.read_bytes()[:40], b""):
        chunk.write_bytes(content)
        with pytest.raises(InputError, match=f"chunk {chunk.name} is damaged"):
            volume.read()
    shutil.rmtree(tmp_path / "v")
    with pytest.raises(InputError, match="disappeared"):
        volume.read()


def test_an_import_from_buckets_goes_on_after_an_outage(tmp_path, host):
    precomputed(tmp_path / "pictures/em", GREY, compress=False)
    sharded(tmp_path / "labels/ids")
    environment = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
    environment |= get_cloud_environment(host, tmp_path)
    command = ("init", tmp_path / "project", "--image", "gs://pictures/em", "--segmentation", "s3://labels/ids")
    host.fault = lambda path: 403 if "/em/18" in path else None
    assert "gs://pictures/em could not be read" in run(*command, env=environment).stderr
    host.fault = lambda path: 403 if path.endswith(".shard") else None
    assert (result := run(*command, env=environment)).returncode == 0, result.stderr
    dataset = Project(tmp_path / "project").dataset
    assert np.array_equal(dataset.image[0].read(), GREY) and np.array_equal(dataset.segmentation[0].read(), LABELS)


@pytest.fixture
def cloud(tmp_path, host, monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith(("AWS_", "GOOGLE_", "HTTPS_PROXY"))]:
        monkeypatch.delenv(name)
    for name, value in get_cloud_environment(host, tmp_path).items():
        monkeypatch.setenv(name, value)


def write_single_files(directory):
    directory.mkdir()
    np.save(directory / "a b.npy", GREY)
    np.savez(directory / "v.npz", GREY)
    tifffile.imwrite(directory / "v.tif", GREY)
    with h5py.File(directory / "v.h5", "w") as file:
        file["raw"] = GREY
    return ["a b.npy", "v.npz", "v.tif", "v.h5:/raw"]


@pytest.mark.parametrize(("scheme", "has_credentials"), [("s3", True), ("s3", False), ("gs", False)])
def test_single_files_come_from_the_configured_endpoint(tmp_path, cloud, monkeypatch, scheme, has_credentials):
    if not has_credentials:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for name in write_single_files(tmp_path / "bucket"):
        np.testing.assert_array_equal(read(f"{scheme}://bucket/{name}"), GREY)


def test_meshes_and_skeletons_come_from_the_configured_endpoint(tmp_path, cloud):
    precomputed(directory := tmp_path / "bucket/ids", compress=False)
    np.save(tmp_path / "em.npy", GREY)
    info = json.loads((directory / "info").read_text()) | {"mesh": "mesh", "skeletons": "skeletons"}
    supervoxel, points_nm = BIG + 1, GRID.centre_nm(np.add(OFFSET, np.eye(3)))[:, ::-1].astype(np.float32)
    files = {
        "info": json.dumps(info).encode(),
        f"mesh/{supervoxel}:0": b'{"fragments": ["a"]}',
        "mesh/a": Mesh(points_nm, np.array([[0, 1, 2]])).to_precomputed(),
        f"skeletons/{supervoxel}": Skeleton(points_nm, np.array([[0, 1], [1, 2]])).to_precomputed(),
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)
    project = create_from_sources(tmp_path / "p", str(tmp_path / "em.npy"), "s3://bucket/ids", (Placement(),) * 2)
    for kind in ("meshes", "skeletons"):
        assert list(GivenShapes(project.dataset.folder / GIVEN_FOLDER / kind).ids) == [supervoxel]


def test_redirects_and_signed_urls_are_followed_and_the_signature_is_not_kept(tmp_path, host):
    names = write_single_files(tmp_path / "files")
    precomputed(tmp_path / "files/v", GREY)
    spec = {"driver": "zarr", "kvstore": f"file://{tmp_path}/files/v.zarr/raw/"}
    ts.open(spec, create=True, shape=GREY.shape, dtype=GREY.dtype).result().write(GREY).result()
    host.signature = "X-Amz-Credential=key%2F2027&X-Amz-Signature=secret%3D"
    suffixes = [f"{name}?{host.signature}" for name in names] + [f"v.h5?{host.signature}:/raw"]
    suffixes += [f"v/?{host.signature}|neuroglancer-precomputed:", f"v.zarr?{host.signature}|zarr2:raw/"]
    for suffix in suffixes:
        for prefix in ("files", "moved/files"):
            np.testing.assert_array_equal(read(f"{host.url}/{prefix}/{suffix}"), GREY)
    project = create_from_sources(tmp_path / "p", f"{host.url}/files/v?{host.signature}", None, (Placement(),) * 2)
    assert project.description.image_source == f"{host.url}/files/v"
    for name in ("v.tif", "v"):
        with pytest.raises(InputError, match=f"files/{name} could not be opened: access was refused"):
            read(f"{host.url}/files/{name}?X-Amz-Signature=expired")


def test_an_info_redirect_is_followed_but_not_from_a_server_to_a_disk(tmp_path, host):
    precomputed(tmp_path / "v")
    (tmp_path / "info").write_text(json.dumps({"redirect": f"{host.url}/v"}))
    np.testing.assert_array_equal(read(tmp_path), LABELS)
    (tmp_path / "info").write_text(json.dumps({"redirect": f"file://{tmp_path}/v"}))
    with pytest.raises(InputError, match="local path"):
        read(host.url)


def test_a_single_file_is_retried_and_its_failures_are_named(tmp_path, host):
    write_single_files(tmp_path / "files")
    statuses = iter([503, None, 500])
    host.fault = lambda path: next(statuses, None)
    np.testing.assert_array_equal(read(f"{host.url}/files/v.tif"), GREY)
    with pytest.raises(InputError, match="no such file"):
        read(f"{host.url}/files/absent.tif")
    host.ranges = False
    with pytest.raises(InputError, match="HTTP ranges"):
        read(f"{host.url}/files/a b.npy")


def test_a_server_may_reject_the_directories_above_an_array(tmp_path, host):
    spec = {"driver": "zarr3", "kvstore": f"file://{tmp_path}/bucket/raw/"}
    ts.open(spec, create=True, shape=GREY.shape, dtype=GREY.dtype).result().write(GREY).result()
    host.fault = lambda path: None if path.startswith("/bucket/") else 400
    np.testing.assert_array_equal(read(f"{host.url}/bucket/raw"), GREY)
