import csv
import json

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from cloudvolume import CloudVolume

from pathfinder_app.cli import main
from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.jobs.create import create_project
from pathfinder_app.names import Export, State
from pathfinder_app.project import Description
from pathfinder_app.storage.edits import read_edits
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.sources import Placement, open_sources
from pathfinder_engine.core.volume import Volume
from tests.support import GRID, OFFSET, succeed


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_init_and_info_speak_xyz(tmp_path, tissue, supervoxels):
    np.save(tmp_path / "em.npy", tissue.image)
    np.save(tmp_path / "ids.npy", supervoxels)
    sources = ("--image", tmp_path / "em.npy", "--segmentation", tmp_path / "ids.npy")
    geometry = ("--voxel-size", "4.5,6,40", "--offset", "101,203,7", "--box", "111:301,203:303,8:55")
    succeed("init", tmp_path / "p", *sources, *geometry)
    facts = json.loads(succeed("info", tmp_path / "p", "--json"))
    assert (facts["shape_xyz"], facts["offset_xyz"]) == ([190, 100, 47], [111, 203, 8])
    assert facts["voxel_size_nm_xyz"] == [4.5, 6, 40]
    succeed("export", tmp_path / "p", "labels", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), supervoxels[1:, :100, 10:])


def test_an_interrupted_import_leaves_no_project_and_resumes(tmp_path):
    image, reads = np.random.default_rng(0).integers(1, 255, (4, 8, 600), np.uint8), []

    def fetch(box):
        reads.append(box.start[2])
        if len(reads) == 2:
            raise KeyboardInterrupt
        return Volume.of_array(image, GRID).read(box)

    volume = Volume(GRID, Box.of_shape(image.shape), image.dtype, fetch)
    arguments = (tmp_path / "p", Description(image_source="a", segmentation_source=None), [volume], None)
    with pytest.raises(KeyboardInterrupt):
        create_project(*arguments)
    assert not (tmp_path / "p").exists()
    np.testing.assert_array_equal(create_project(*arguments).dataset.image[0].read(), image)
    assert reads == [0, 256, 256, 512] and [path.name for path in tmp_path.iterdir()] == ["p"]


READERS = {
    "v.npy": np.load,
    "v.h5": lambda path: next(iter(h5py.File(path).values()))[:],
    "v.TIF": tifffile.imread,
    "v.zarr": lambda path: zarr.open_group(path, mode="r")["0"][:],
    "v": lambda path: np.asarray(CloudVolume(f"file://{path}", progress=False)[:, :, :])[..., 0].T,
}


@pytest.mark.parametrize("name", READERS)
def test_exported_volumes_agree_with_the_mapping_and_the_source(project, tmp_path, tissue, supervoxels, config, name):
    out = tmp_path / name
    export(automatic := Snapshot(project, config, State.AUTO), Export.MAPPING, tmp_path / "m.csv")
    mapping = {0: 0} | {int(row["supervoxel_id"]): int(row["neuron_id"]) for row in rows(tmp_path / "m.csv")}
    ids, where = np.unique(supervoxels, return_inverse=True)
    assert len(set(mapping.values())) < len(mapping) == len(ids)
    export(automatic, Export.LABELS, out)
    assert (READERS[name](out) == np.array([mapping[id_] for id_ in ids.tolist()], np.uint64)[where]).all()
    export(automatic, Export.IMAGE, out, overwrite=True)
    np.testing.assert_array_equal(READERS[name](out), tissue.image)
    if name in ("v.h5", "v.zarr", "v"):
        (volume,) = open_sources([f"{out}:/image" if name == "v.h5" else str(out)], Placement())
        assert (volume.grid, volume.box.start) == (GRID, OFFSET)


def test_candidates_are_exported_as_the_live_queue_would_begin(client, project, config, tmp_path):
    first = client.get("/api/queues/merges").json()["items"][0]
    client.post("/api/edits/decide", json={"item": first["key"], "decision": "reject"})
    export(Snapshot(project, config), Export.CANDIDATES, tmp_path / "c.csv")
    live = [item["supervoxels"] for item in client.get("/api/queues/merges?limit=5000").json()["items"]]
    listed = [[row["segment_a"], row["segment_b"]] for row in rows(tmp_path / "c.csv")]
    assert listed[0] == live[0] and sorted(listed) == sorted(live)


def test_the_automatic_result_improves_on_the_supervoxels(project, tmp_path, tissue):
    np.save(tmp_path / "truth.npy", tissue.neurons)
    states = json.loads(succeed("evaluate", project.folder, "--truth", tmp_path / "truth.npy", "--json"))["states"]
    assert states["proofread"] == states["base"]
    assert states["auto"]["nerl"] > states["base"]["nerl"] + 0.15 and states["auto"]["vi"] < 0.6 * states["base"]["vi"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("init new --image gone.h5:/raw", "gone.h5 does not exist"),
        ("init new --image v.h5:/nope", "no array /nope; its volumes are /negative, /raw, /small"),
        ("init new --image v.h5", "needs an array's name"),
        ("init new --image cut.npy", "could not be opened"),
        ("init new --image v.h5:/raw", "--voxel-size"),
        ("init new --image v.h5:/raw --voxel-size 4,4", "three lengths"),
        ("init new --image v.h5:/raw --voxel-size 4,4,4 --axes xxy", "once each"),
        ("init new --image v.h5:/raw --voxel-size 4,4,4 --box 0:9,0:2,0:2", "spans 0:6,0:5,0:4"),
        ("init new --image v.h5:/raw --segmentation v.h5:/small --voxel-size 4,4,40", "--segmentation-voxel-size"),
        ("init new --image v.h5:/raw --segmentation v.h5:/negative --voxel-size 4,4,4", "negative ID"),
        ("init fresh --image v.h5:/raw --voxel-size 4,4,4", "already exists"),
        ("info new", "not a project"),
        ("precompute fresh --config typo.yaml", "unknown config key sense.batch"),
        ("precompute fresh --config nope", "neither a file nor a preset"),
        ("trace fresh", "--seed, --point or --seeds"),
        ("trace fresh --point 1,2", "three coordinates"),
        ("trace fresh --seed 12", "no supervoxel 12"),
        ("trace fresh --seed 7.2E+17", "not a segment ID"),
        ("export fresh mapping out.csv --state auto", "not been precomputed"),
        ("export fresh labels out.png", "not .png"),
        ("export fresh image cut.npy", "--overwrite"),
        ("export fresh image fresh --overwrite", "part of the project"),
        ("evaluate fresh --truth v.h5:/raw", "does not cover"),
    ],
)
def test_bad_input_gets_one_sentence_and_writes_nothing(fresh_project, tmp_path, monkeypatch, command, words):
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.update(raw=np.ones((4, 5, 6), np.uint8), small=np.ones((4, 5, 3), int), negative=-np.ones((4, 5, 6), int))
    (tmp_path / "typo.yaml").write_text("sense: {batch: 3}")
    (tmp_path / "cut.npy").write_bytes(b"\x93NUMPY")
    before = set(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["pathfinder", *command.split()])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert words in stopped.value.code and "\n" not in stopped.value.code
    assert set(tmp_path.iterdir()) == before


def test_a_simulated_proofreader_raises_nerl_unless_it_errs_and_leaves_the_project_alone(
    client, project, tissue, tmp_path
):
    np.save(tmp_path / "neurons.npy", tissue.neurons)
    client.post("/api/edits/adopt", json={})

    def played(*options):
        report = json.loads(
            succeed("simulate", project.folder, "--truth", tmp_path / "neurons.npy", "--json", *options)
        )
        return report["nerl"], [point["nerl"] for point in report["orders"]["queue"]["curve"].values()]

    levels, careful = played()
    _, contrary = played("--error-rate", 1, "--decisions", 100)
    assert careful[0] == levels["base"] >= contrary[-1] and careful[-1] > (levels["base"] + levels["oracle"]) / 2
    assert len(client.get("/api/edits").json()) == len(read_edits(project.database)) == 1
    assert (project.folder / "simulation.png").read_bytes()[1:4] == b"PNG"
