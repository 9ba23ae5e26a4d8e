"""Every export, read back with someone else's reader."""

import csv
import io
import json
import time
import zipfile

import navis
import numpy as np
import pytest
import tifffile
import trimesh
import zarr
from cloudvolume import CloudVolume
from pyarrow import parquet

from pathfinder_app.exports import tiff
from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.jobs.create import create_from_sources, create_project
from pathfinder_app.names import Export, State
from pathfinder_app.project import Description
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.meshes import Meshes
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.core.sources import Placement, open_sources
from pathfinder_engine.core.swc import read_swc
from pathfinder_engine.core.volume import Volume
from tests.bars import at, edited, labels, nm
from tests.support import BIG, GRID, OFFSET

# The neuron of the supervoxels 3 to 5, in nm.
LOW_XYZ, HIGH_XYZ = (np.add(OFFSET[::-1], corner) * (18, 18, 30) for corner in ((80, 8, 6), (200, 18, 14)))


@pytest.fixture
def written(lab, bars, config, tmp_path):
    lab.pieces = edited(lab.owner)

    def write(what, name, **options):
        export(Snapshot(bars, config, **options), what, tmp_path / name)
        return tmp_path / name

    return write


def test_a_neurons_skeleton_is_one_tree_along_its_axis(written):
    swc = navis.read_swc(written(Export.SWC, "trees") / f"{BIG + 3}.swc")
    nml = navis.read_nml(path := written(Export.NML, "one.nml", chosen=(BIG + 4,)))
    (ours,) = read_swc(str(path), (1, 1, 1))
    for tree, nodes_xyz in (
        (swc, swc.vertices * 1000),
        (nml, (nml.vertices + 0.5) * (18, 18, 30)),
        (nml, ours.nodes_nm[:, ::-1]),
    ):
        assert tree.n_trees == 1 and (nodes_xyz > LOW_XYZ).all() and (nodes_xyz < HIGH_XYZ).all()
        assert np.ptp(nodes_xyz[:, 0]) > 0.95 * 120 * 18
    assert swc.nodes.radius.max() == pytest.approx(0.09, abs=0.02)


@pytest.mark.parametrize("what", [Export.OBJ, Export.PLY])
def test_a_mesh_lies_on_its_voxels(written, what):
    folder = written(what, "meshes")
    np.testing.assert_allclose(trimesh.load(folder / f"{BIG + 3}.{what}").bounds, [LOW_XYZ, HIGH_XYZ], atol=20)
    assert json.loads((folder / "provenance.json").read_bytes())["models_and_config"] == "planted"


def test_parquet_keeps_ids_and_text_exact(written, lab):
    lab.owner.note(at(20), "=1+1")
    mapping = parquet.read_table(path := written(Export.MAPPING, "m.parquet")).to_pydict()
    assert dict(zip(mapping["supervoxel_id"], mapping["neuron_id"], strict=True))[BIG + 5] == BIG + 3
    assert json.loads(path.with_name("m.parquet.provenance.json").read_bytes())["last_edit"] == 8
    assert parquet.read_table(written(Export.NOTES, "n.parquet"))["text"].to_pylist() == ["complete", "=1+1"]
    assert parquet.read_table(written(Export.DECISIONS, "d.parquet"))["kind"].to_pylist()[-2:] == ["sever", "cut"]
    assert parquet.read_table(written(Export.CANDIDATES, "c.parquet", state=State.BASE)).num_rows == 6
    with pytest.raises(InputError, match="--overwrite"):
        written(Export.MAPPING, "m.parquet")


def test_a_static_site_reads_with_cloudvolume_and_its_shapes_come_back_in(written, lab, config, tmp_path):
    site = written(Export.NEUROGLANCER, "site")
    volume = CloudVolume(f"file://{site}/segmentation", progress=False)
    assert len(volume.available_mips) == 2 and volume[tuple(map(int, at(220, 1)))].item() == lab.pieces[1]
    vertices_xyz = volume.mesh.get(BIG + 3).vertices
    np.testing.assert_allclose([vertices_xyz.min(axis=0), vertices_xyz.max(axis=0)], [LOW_XYZ, HIGH_XYZ], atol=20)
    assert len(volume.skeleton.get(BIG + 3).components()) == 1

    (site / f"segmentation/skeletons/{BIG + 1}").unlink()
    sources = (str(site / layer) for layer in ("image", "segmentation"))
    dataset = create_from_sources(tmp_path / "again", *sources, (Placement(), Placement())).dataset
    meshes, skeletons = Meshes(dataset, config.meshes), Skeletons(dataset, config.skeletons)
    assert len(meshes.given.ids) == len(skeletons.given.ids) + 1 == 7 and (tmp_path / "again/preview.png").exists()
    assert len(meshes.joined([BIG + 3])[1]) == len(volume.mesh.get(BIG + 3).faces)
    assert skeletons.compute_tile(next(skeletons.store.tiles()))["ids"].tolist() == [BIG + 1]
    for skeleton in skeletons.of([BIG + 1, BIG + 3]).values():
        assert skeleton.cable_nm > 1000 and np.abs(skeleton.nodes_nm[:, :2] - nm(at(0))[:2]).max() < 150


def test_the_page_exports_a_version_through_a_job(lab):
    client = lab.owner
    client.name_version("untouched")
    edited(client)
    client.export_job("labels", "npy", version="untouched")
    while (jobs := client.jobs()).jobs[0].state == "running":
        time.sleep(0.1)
    client.download(jobs.exports[0], path := lab.services.project.folder.parent / "labels.zip")
    with zipfile.ZipFile(path) as archive:
        volume, record = (archive.read(name) for name in sorted(archive.namelist())[1:])
    assert len(np.unique(np.load(io.BytesIO(volume)))) == 10 and json.loads(record)["version"] == "untouched"


def test_zarr_is_an_ome_image_whose_translation_is_the_first_voxel_center(bars, config, tmp_path):
    export(Snapshot(bars, config), Export.LABELS, tmp_path / "labels.zarr")
    group = zarr.open_group(tmp_path / "labels.zarr", mode="r")
    (level,) = group.attrs["ome"]["multiscales"][0]["datasets"]
    assert level["coordinateTransformations"] == [
        {"type": "scale", "scale": [30, 18, 18]},
        {"type": "translation", "translation": [7.5 * 30, 203.5 * 18, 101.5 * 18]},
    ]
    np.testing.assert_array_equal(group[level["path"]][:], labels())


@pytest.mark.parametrize("name", ["image.zarr", "image.zarr/0", "image.tif"])
def test_an_exported_volume_is_read_back_with_its_geometry(bars, config, tmp_path, name):
    export(Snapshot(bars, config), Export.IMAGE, tmp_path / name.removesuffix("/0"))
    (volume,) = open_sources([str(tmp_path / name)], Placement())
    assert (volume.grid, volume.box) == (GRID, bars.dataset.box)
    np.testing.assert_array_equal(volume.read(), bars.dataset.image[0].read())


@pytest.mark.parametrize(("max_bytes", "page_count"), [(tiff.MAX_CLASSIC_TIFF_BYTES, 20), (1000, 1)])
def test_tiff_has_the_calibration_and_layout_of_imagej(bars, config, tmp_path, monkeypatch, max_bytes, page_count):
    monkeypatch.setattr(tiff, "MAX_CLASSIC_TIFF_BYTES", max_bytes)
    export(Snapshot(bars, config), Export.IMAGE, tmp_path / "image.tif")
    with tifffile.TiffFile(tmp_path / "image.tif") as file:
        expected = {"slices": 20, "spacing": 30, "unit": "nm", "xorigin": -101, "yorigin": -203, "zorigin": -7}
        assert expected.items() <= file.imagej_metadata.items()
        assert file.pages.first.resolution == pytest.approx((1 / 18, 1 / 18))
        assert (file.is_bigtiff, len(file.pages)) == (False, page_count)
        np.testing.assert_array_equal(file.asarray(), bars.dataset.image[0].read())


@pytest.mark.parametrize(
    ("max_id", "dtype"), [(2**16 - 1, "uint16"), (2**24, "uint32"), (2**24 + 1, "uint64"), (2**64 - 1, "uint64")]
)
def test_tiff_labels_are_exact_and_available_in_a_type_that_imagej_holds(config, tmp_path, max_id, dtype):
    supervoxels = np.broadcast_to(np.array([0, 5, max_id - 1, max_id], np.uint64), (2, 3, 4))
    volumes = [Volume.of_array(array, GRID, OFFSET) for array in (np.arange(24.0).reshape(2, 3, 4), supervoxels)]
    description = Description(image_source="generated", segmentation_source="generated")
    project = create_project(tmp_path / "project", description, volumes, None)
    export(Snapshot(project, config), Export.LABELS, tmp_path / "labels.tif")
    exported = tifffile.imread(tmp_path / "labels.tif")
    assert exported.dtype == dtype and exported.tolist() == supervoxels.tolist()
    assert (tmp_path / "labels.tif.fiji.tif").exists() == (dtype == "uint64")
    if dtype == "uint64":
        ranks = tifffile.imread(tmp_path / "labels.tif.fiji.tif")
        with (tmp_path / "labels.tif.fiji.csv").open() as file:
            neuron_ids = {0: 0} | {int(row["label"]): int(row["neuron_id"]) for row in csv.DictReader(file)}
        assert ranks.dtype == "uint16"
        assert [neuron_ids[rank] for rank in ranks.ravel().tolist()] == supervoxels.ravel().tolist()


def test_the_client_saves_a_table_with_its_provenance(lab, tmp_path):
    lab.owner.note(at(20), "first edit")
    lab.owner.export("notes", tmp_path / "notes.csv")
    provenance = json.loads((tmp_path / "notes.csv.provenance.json").read_bytes())
    assert (provenance["export"], provenance["state"], provenance["last_edit"]) == ("notes", "proofread", 1)
    assert "first edit" in (tmp_path / "notes.csv").read_text()
