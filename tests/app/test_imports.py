"""Other tools' agglomerations and proposals, in tables as people save them."""

from csv import DictReader

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from pathfinder_app.jobs.imported_ids import IdResolver
from pathfinder_app.jobs.importing import import_agglomeration, import_proposals
from pathfinder_app.jobs.landmarks import import_landmarks
from pathfinder_app.jobs.precompute import precompute_shapes
from pathfinder_app.jobs.seeds import read_seeds
from pathfinder_app.names import Landmark
from pathfinder_app.review.cut_tree import CutTree
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.landmarks import read_landmarks
from pathfinder_app.storage.outside import read_outside_proposals
from pathfinder_app.storage.runs import latest_run, save_run
from pathfinder_engine.core.cuts import Cut
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import silent
from tests.bars import at, inside, key, nm
from tests.support import ALONE, BIG, run, succeed

NEURONS = [{1, 2, 3, 6}, {8, 9}]
MAPPING = [(number, 5 - row) for row, members in enumerate(NEURONS) for number in members]
TABLES = {
    "mapping": "supervoxel_id,neuron_id\n" + "\n".join(f"{BIG + it},{neuron}" for it, neuron in MAPPING),
    "titled": "\ufeffOur cells\r\n\r\nBody;Segment ID\r\n;\r\n"
    + "\r\n".join(f"cell {n}; {BIG + it}" for it, n in MAPPING),
    "unassigned": "sv\tbody\n"
    + "\n".join(f"{BIG + it}\t{neuron}" for it, neuron in [*MAPPING, (4, 0), (5, 0), (7, "")]),
    "edges": "Source,Target\n" + "\n".join(f"{BIG + a},{BIG + b}" for a, b in ((1, 2), (3, 2), (3, 6), (8, 9), (9, 9))),
}


def joined(project):
    return sorted(({it - BIG for it in members} for members in Ledger.of(project).graph.joined_neurons()), key=min)


@pytest.mark.parametrize("name", [*TABLES, "parquet"])
def test_an_agglomeration_becomes_one_edit_whose_links_lie_where_supervoxels_meet(bars, config, tmp_path, name):
    if name == "parquet":
        columns = {
            "supervoxel_id": pa.array([BIG + it for it, _ in MAPPING], pa.uint64()),
            "root_id": [n for _, n in MAPPING],
        }
        parquet.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    else:
        (path := tmp_path / "t.csv").write_text(TABLES[name])
    assert import_agglomeration(bars, config, str(path), silent) == "Imported 4 merges as edit 1."
    assert joined(bars) == NEURONS
    links = {
        frozenset(it.supervoxels): sorted(point[2] for point in it.points_nm) for it in Ledger.of(bars).edits[1].links
    }
    assert links[frozenset({BIG + 1, BIG + 2})] == [nm(at(39))[2], nm(at(40))[2]]
    assert links[frozenset({BIG + 3, BIG + 6})] == pytest.approx([nm(at(119))[2], nm(at(200))[2]], abs=40)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (f"{BIG + 1},1\n9.23238E+18,1", "Line 3 .* spreadsheet has rounded"),
        (f"{str(BIG)[:15]}0000,1", "Line 2 .* spreadsheet has rounded"),
        (f"{BIG + 1},720575940631797000\n{BIG + 2},720575940631797000", "Line 2 .* spreadsheet has rounded"),
        (f"\n{BIG + 76},1\n{BIG + 77},1", "Line 3 .* no supervoxel"),
        (f"{BIG + 1},1\n{BIG + 1},2", "Line 3 .* second neuron"),
        ("", "joins no supervoxels"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(bars, config, tmp_path, rows, said):
    (path := tmp_path / "t.csv").write_text(f"supervoxel_id,neuron_id\n{rows}")
    with pytest.raises(InputError, match=said):
        import_agglomeration(bars, config, str(path), silent)
    assert not joined(bars)


def test_an_agglomeration_waits_for_the_server_to_stop(bars, tmp_path):
    (path := tmp_path / "t.csv").write_text(TABLES["edges"])
    with bars.exclusively("serve"):
        assert "stop `pathfinder serve`" in run("import-agglomeration", bars.folder, path).stderr


@pytest.mark.both_databases
def test_outside_proposals_join_a_running_queue_even_where_no_model_has_run(lab, bars, config, tmp_path):
    save_run(bars.database, bars.dataset, "", [], [], latest_run(bars.database, bars.dataset).morphology)
    precompute_shapes(bars, config, ALONE, silent)
    (path := tmp_path / "theirs.csv").write_text(
        f"segment_a;segment_b;Score\n{BIG + 9};{BIG + 8};0,8\n{BIG + 1};{BIG + 7};"
    )
    import_proposals(bars, str(path), silent)
    lab.services.follow_project()
    assert {it.key: it.probability for it in lab.owner.queue("merges").items} == {key(8, 9): 0.8, key(1, 7): None}
    assert lab.owner.queue("suspects").items
    lab.owner.decide(lab.owner.item(key(8, 9)), "accept")
    assert joined(bars) == [{8, 9}]
    path.write_text(f"a,b,p\n{BIG + 1},{BIG + 2},85")
    with pytest.raises(InputError, match=r"Line 2 .* not a probability"):
        import_proposals(bars, str(path), silent)


def test_exported_candidates_come_back_as_proposals(bars, tmp_path):
    succeed("export", bars.folder, "candidates", path := tmp_path / "ours.csv")
    with path.open() as file:
        exported = {(int(it["segment_a"]), int(it["segment_b"])): float(it["probability"]) for it in DictReader(file)}
    import_proposals(bars, str(path), silent)
    assert {it.supervoxels: it.probability for it in read_outside_proposals(bars.database)} == exported != {}


@pytest.mark.parametrize(
    ("header", "rows", "skipped_count"),
    [
        ("sv,body", [(1, 1), (77, 1), (3, 1), (78, 8), (8, 8)], 2),
        ("a,b", [(1, 77), (77, 3), (78, 8)], 3),
    ],
)
def test_supervoxels_outside_the_project_are_skipped_and_counted(bars, config, tmp_path, header, rows, skipped_count):
    (path := tmp_path / "t.csv").write_text("\n".join([header, *(f"{BIG + a},{BIG + b}" for a, b in rows)]))
    assert f"Skipped {skipped_count} rows" in import_agglomeration(bars, config, str(path), silent)
    assert joined(bars) == [{1, 3}]


def test_proposals_skip_rejected_pairs_and_supervoxels_outside_the_project(bars, tmp_path):
    rows = [(1, 2, "unsure", 0.4), (2, 1, "", 0.3), (2, 3, "reject", 0.9), (3, 77, "", 0.9)]
    lines = [f"{BIG + a},{BIG + b},{decision},{probability}" for a, b, decision, probability in rows]
    (path := tmp_path / "t.csv").write_text("\n".join(["a,b,decision,p", *lines]))
    assert import_proposals(bars, str(path), silent).count("Skipped 1 rows") == 2
    assert [(it.key, it.probability) for it in read_outside_proposals(bars.database)] == [(key(1, 2), 0.4)]


def test_points_use_the_unit_that_the_file_states_unless_one_is_given(bars, tmp_path):
    positions = [[2 * coordinate for coordinate in inside(4)], None, [0, 0, 0], [1, 1, 1]]
    metadata = {"PANDAS_ATTRS": '{"dataframe_resolution": [9, 9, 15]}'}
    table = pa.table({"valid": [True, True, True, False], "pt_position": positions}, metadata=metadata)
    parquet.write_table(table, path := tmp_path / "nuclei.parquet")
    assert import_landmarks(bars, Landmark.SOMAS, str(path), None) == (
        "Imported 1 somas. The file gives their unit as 9,9,15 nm. Left out 1 marked as not valid. "
        "Left out 1 without coordinates. Left out 1 outside the volume."
    )
    with pytest.raises(InputError, match="units of 1,1,1 nm"):
        import_landmarks(bars, Landmark.SOMAS, str(path), (1, 1, 1))
    assert read_landmarks(bars.database, Landmark.SOMAS).tolist() == [list(nm(inside(4)))]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,pt_supervoxel_id,pt_root_id", "{other},{seed},{other}"),
        ("id,pt_root_id,pt_position", "{other},5,[{x} {y} {z}]"),
        ("id,valid,pt_position_x,pt_position_y,pt_position_z", "{other},t,{x},{y},{z}"),
        ("Coordinate 1,Segment IDs,ID", '"({x}, {y}, {z})","123,456",5f3a'),
        ("pt_supervoxel_id,pt_root_id", "5,{seed}"),
        ("bodyId,type", "{seed},Mi1"),
        ("id,x,y,z", "{seed},{x},{y},{z}"),
    ],
)
def test_an_annotation_id_is_never_a_seed(bars, tmp_path, header, row):
    values = dict(zip("xyz", inside(4), strict=True), seed=BIG + 4, other=BIG + 1)
    (path := tmp_path / "seeds.csv").write_text(f"{header}\n{row.format(**values)}")
    assert [seed.supervoxel for seed in read_seeds(str(path), bars.dataset, False)] == [BIG + 4]
    path.write_text("id,x,y,z\n{other},{x},{y},{z}".format(**values))
    with pytest.raises(InputError, match=f"Line 2 .* lies in supervoxel {BIG + 4}"):
        read_seeds(str(path), bars.dataset, False)


def test_seeds_that_name_nothing_in_the_project_are_reported(bars, tmp_path):
    (path := tmp_path / "seeds.csv").write_text(f"name,seed\na,{BIG + 4}\nb,\nc,{BIG + 77}")
    messages = []
    assert [seed.supervoxel for seed in read_seeds(str(path), bars.dataset, False, None, messages.append)] == [BIG + 4]
    assert messages == [f"Skipped 2 of 3 seeds. Line 3 of {path}: The row has neither an ID nor a point."]


def test_cave_points_that_miss_their_supervoxels_need_a_unit(bars, tmp_path):
    x, y, z = inside(1)
    (path := tmp_path / "nuclei.csv").write_text(f"pt_supervoxel_id,pt_position\n{BIG + 1},[{2 * x} {y} {z}]")
    with pytest.raises(InputError, match="miss their pt_supervoxel_id; give --unit"):
        import_landmarks(bars, Landmark.SOMAS, str(path), None)
    assert [(it.supervoxel, it.point_nm) for it in read_seeds(str(path), bars.dataset, False)] == [(BIG + 1, None)]
    import_landmarks(bars, Landmark.SOMAS, str(path), (30, 18, 9))
    assert read_landmarks(bars.database, Landmark.SOMAS).tolist() == [list(nm(inside(1)))]


def test_a_stored_child_id_is_not_confused_with_a_source_id_outside_the_box(bars):
    cuts = CutTree(bars.dataset.folder)
    cuts.change(1, Cut(BIG + 7, (BIG + 10, BIG + 11), nm(inside(7)), "unused"), True)
    resolver = IdResolver(bars.dataset.index, cuts)

    def resolve(numbers, source_numbers=None):
        ids, source_ids = (it and np.array(it, np.uint64) + np.uint64(BIG) for it in (numbers, source_numbers))
        return [it and it - BIG for it in resolver.resolve_ids(ids, source_ids).tolist()]

    assert resolve([1, 10]) == resolve([1, 10], [1, 7]) == [1, 10]
    assert resolve([7, 10]) == resolve([7, 10], [7, 10]) == [7, 0]
    assert resolve([9, 10], [1, 2]) == [0, 0]


@pytest.mark.parametrize("header", ["a,b", "a,b,decision", "edit_id,decision,kind,segment_a,segment_b,source"])
def test_a_list_of_edges_without_rows_is_refused(bars, config, tmp_path, header):
    (path := tmp_path / "t.csv").write_text(header)
    with pytest.raises(InputError, match="no row with an ID"):
        import_agglomeration(bars, config, str(path), silent)
