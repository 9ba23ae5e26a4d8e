"""What a cut does to IDs, cached geometry, partners, statuses and decisions on tips."""

import shutil
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import tifffile

from pathfinder_app.api.team import Version
from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.jobs.create import create_project
from pathfinder_app.names import Decision, Export, Reason, State, Status
from pathfinder_app.project import Description, Project
from pathfinder_app.review import deciding, marks
from pathfinder_app.review.risks import BY_HAND
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.server.sources import NeuronMeshes, Overlays
from pathfinder_app.storage.outside import save_outside_proposals
from pathfinder_app.storage.versions import Versions
from pathfinder_app.workers import run_here
from pathfinder_engine.core.cuts import CHILD_IDS, allocate_child_ids, with_cuts
from pathfinder_engine.core.meshes import Meshes
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.surgery.junctions import find_junction
from tests.app.editors import Editor
from tests.app.export_checks import assert_exports_agree, export_rows
from tests.bars import at, inside, key, nm
from tests.support import BIG, GRID, OFFSET, dataset_of


@pytest.fixture
def editor(bars, config):
    return Editor(Workbench(bars, config))


def create_editor(directory, config, labels):
    volumes = [Volume.of_array(array, GRID, OFFSET) for array in (np.full(labels.shape, 128, np.uint8), labels)]
    project = create_project(directory, Description(image_source="a", segmentation_source="b"), volumes, None)
    return Editor(Workbench(project, config))


def test_child_ids_are_outside_any_signed_source_and_survive_exports(tmp_path, config):
    """The project has only supervoxels 1 and 2 of its source, as with `--box`."""
    labels = np.zeros((20, 30, 100), np.uint64)
    labels[6:14, 8:18, :80], labels[6:14, 8:18, 80:] = 1, 2
    editor = create_editor(tmp_path / "project", config, labels)
    children = editor.split(at(5), at(75)).cut.children
    assert all(child in CHILD_IDS and child > np.iinfo(np.int64).max for child in children)
    snapshot = Snapshot(editor.workbench.project, config)
    for name, read in {
        "labels.npy": np.load,
        "labels.tif": tifffile.imread,
        "labels.h5": lambda path: h5py.File(path)["labels"][:],
    }.items():
        export(snapshot, Export.LABELS, tmp_path / name)
        assert read(tmp_path / name)[10, 13, [5, 75, 90]].tolist() == [*children, 2]
    for what, pattern in {Export.SWC: "*.swc", Export.NEUROGLANCER: "segmentation/skeletons/[0-9]*"}.items():
        export(snapshot, what, tmp_path / what)
        assert {int(path.stem) for path in (tmp_path / what).glob(pattern)} == {2, *children}
    export(snapshot, Export.MAPPING, tmp_path / "mapping.parquet")
    assert pq.read_table(tmp_path / "mapping.parquet").to_pydict() == {
        "supervoxel_id": [2, *children],
        "neuron_id": [2, *children],
        "source_supervoxel_id": [2, 1, 1],
    }


def test_child_ids_skip_those_in_use():
    first_pair = allocate_child_ids(7, "digest")
    assert allocate_child_ids(7, "digest") == first_pair
    for used_id in first_pair:
        assert {*allocate_child_ids(7, "digest", (), {used_id})}.isdisjoint(first_pair)


def test_a_cut_after_a_database_restore_shares_nothing_with_the_lost_one(bars, config, tmp_path):
    restored_directory = shutil.copytree(bars.folder, tmp_path / "restored")
    results = []
    for project, seed_x in ((bars, 55), (Project(restored_directory), 220)):
        if results:
            shutil.copytree(bars.dataset.folder, project.dataset.folder, dirs_exist_ok=True)
        editor = Editor(Workbench(project, config))
        cut = editor.split(at(5, 1), at(seed_x, 1)).cut
        dataset, meshes = editor.workbench.dataset, NeuronMeshes(project.dataset, config.meshes, run_here)
        vertices_xyz, _ = Meshes(dataset, config.meshes).joined([cut.children[0]])
        assert vertices_xyz[:, 0].max() == pytest.approx(cut.seam_nm[2], abs=60)
        mesh_id = meshes.mesh_id(frozenset(cut.children[:1]), (cut,))
        results.append({*cut.children, cut.file, mesh_id, Overlays(project.dataset).name(dataset)})
    assert results[0].isdisjoint(results[1])


def test_stored_cuts_with_equal_child_ids_have_their_own_geometry(editor, bars, config):
    for seed_x in (55, 220):
        edit = editor.split(at(5, 1), at(seed_x, 1))
        editor.undo(edit)
        dataset = with_cuts(bars.dataset, (replace(edit.cut, children=(BIG + 10, BIG + 11)),))
        vertices_xyz, _ = Meshes(dataset, config.meshes).joined([BIG + 10])
        nodes_nm = Skeletons(dataset, config.skeletons).of([BIG + 10])[BIG + 10].nodes_nm
        assert [vertices_xyz[:, 0].max(), nodes_nm[:, 2].max()] == pytest.approx([edit.cut.seam_nm[2]] * 2, abs=100)


@pytest.mark.parametrize("gap", [0, 12])
@pytest.mark.parametrize("is_stored_without_junction", [False, True])
def test_a_partner_merged_by_id_stays_with_the_nearest_child(tmp_path, config, gap, is_stored_without_junction):
    labels = np.zeros((20, 30, 160), np.uint64)
    labels[6:14, 8:18, :120], labels[6:14, 8:18, 120 + gap :] = BIG + 1, BIG + 2
    editor = create_editor(tmp_path / "project", config, labels)
    if is_stored_without_junction:
        anchors_nm = tuple(map(editor.workbench.dataset.anchor_nm, (BIG + 1, BIG + 2)))
        editor.commit(partial(deciding.merge, Proposal(Kind.MERGE, (BIG + 1, BIG + 2), anchors_nm, None, BY_HAND)))
    else:
        editor.merge(1, 2)
    far_child, near_child = (edit := editor.split(at(80), at(115))).cut.children
    ledger = editor.workbench.ledger
    assert (ledger.members(far_child), ledger.members(near_child)) == ({far_child}, {BIG + 2, near_child})
    editor.undo(edit)
    assert ledger.members(BIG + 1) == {BIG + 1, BIG + 2}


def test_the_junction_is_at_the_wider_of_two_contacts_of_long_supervoxels(tmp_path):
    labels = np.zeros((12, 40, 700), np.uint64)
    labels[2:10, 5:15], labels[2:10, 25:35] = 1, 2
    labels[5, 15:25, 20], labels[2:10, 15:25, 600:620] = 2, 2
    dataset = dataset_of(tmp_path / "volumes", labels)
    points_nm = find_junction(dataset, (1, 2))
    assert list(map(dataset.supervoxel_at, points_nm)) == [1, 2]
    first, second = GRID.voxel_at(points_nm) - OFFSET
    assert np.abs(first - second).sum() == 1 and 600 <= first[2] < 620


def test_a_status_goes_to_the_larger_child_of_a_cut(tmp_path, config):
    """The interior point is amid the thin part, which is the longer one but has fewer voxels."""
    labels = np.zeros((20, 30, 240), np.uint64)
    labels[9:12, 12:15], labels[4:16, 6:20, 215:] = BIG + 1, BIG + 1
    editor = create_editor(tmp_path / "project", config, labels)
    editor.set_status(1)
    ledger = editor.workbench.ledger
    ((_, mark),) = marks.statuses(ledger).values()
    thin_child, thick_child = editor.split(at(195), at(230)).cut.children
    assert marks.neuron_at(mark, ledger) == thin_child and marks.statuses(ledger).keys() == {thick_child}


def test_a_status_goes_to_the_side_with_more_volume(lab):
    """Supervoxel 8 is the largest, but 1 to 4 together are larger."""
    client = lab.owner
    for a, b in ((1, 2), (2, 3), (3, 4), (4, 8)):
        client.merge(BIG + a, BIG + b, acknowledged=None)
    client.set_status(BIG + 8, Status.COMPLETE)
    client.split([inside(4)], [inside(8)])
    assert (client.record(BIG + 1).standing.status, client.record(BIG + 8).standing) == (Status.COMPLETE, None)
    client.undo()
    assert client.record(BIG + 8).standing.status is Status.COMPLETE


def test_a_cut_and_its_undo_reopen_no_tip_and_close_no_new_one(editor):
    def close_tips(supervoxel):
        for tip in (tips := list(editor.workbench.suspects.endings(supervoxel))):
            editor.commit(partial(deciding.decide, tip, Decision.REJECT, Reason.TRUE_ENDING))
        return [tip.points_nm[0][2] for tip in tips]

    assert len(close_tips(BIG + 9)) == 2
    edit = editor.split(at(130, 2), at(215, 2))
    for child in edit.cut.children:
        assert close_tips(child) == [pytest.approx(edit.cut.seam_nm[2], abs=100)]

    edit = editor.split(at(25, 2), at(110, 2))
    assert [len(close_tips(child)) for child in edit.cut.children] == [2, 2]
    editor.undo(edit)
    assert close_tips(BIG + 8) == []


def test_tables_name_the_current_supervoxels_of_every_state(editor, bars, config, tmp_path):
    editor.decide(key(1, 2), "accept")
    editor.decide(key(3, 4), "reject")
    Versions(bars.database).name(Version("uncut", editor.workbench.ledger.revision, "lead"))
    left, right = editor.split(at(45), at(75)).cut.children
    editor.split(at(85), at(115))
    proposal = Proposal(Kind.MERGE, (right, BIG + 8), (nm(at(75)), nm(at(75, 2))), 0.5, "import")
    save_outside_proposals(bars.database, [proposal])
    for version in (None, "uncut"):
        assert_exports_agree(bars, config, tmp_path, version)
    assert export_rows(Snapshot(bars, config), "decisions", tmp_path)[0]["segment_b"] == str(left)
    for state, expected_id in {State.PROOFREAD: right, State.BASE: BIG + 2}.items():
        rows = export_rows(Snapshot(bars, config, state), "candidates", tmp_path)
        assert [row["segment_a"] for row in rows if row["source"] == "import"] == [str(expected_id)]
