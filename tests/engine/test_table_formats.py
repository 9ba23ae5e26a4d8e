"""Mappings, edges and points, as CAVE, Codex, neuPrint, pandas, R, NumPy and spreadsheets write them."""

import gzip
import json

import h5py
import numpy as np
import pyarrow as pa
import pytest
import tensorstore as ts
from pyarrow import feather, parquet

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.tabular import delimited
from pathfinder_engine.core.tabular.agglomerations import EdgeList, read_agglomeration, select_merges
from pathfinder_engine.core.tabular.formats import read_table
from pathfinder_engine.core.tabular.points import SOMA_ROLES, SYNAPSE_ROLES, find_point_columns, parse_points

NEURONS = [[1, 2], [3, 4]]
ROOT_ID = 720575940631797753
POINTS_XYZ = [[2, 3, 1], [1202, 8, 3]]


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read_neurons(path, min_probability=None):
    table = read_agglomeration(str(path))
    if isinstance(table, EdgeList):
        pairs = table.ids[select_merges(table, min_probability)].tolist()
    else:
        rows = [row for row in zip(table.ids.tolist(), table.neuron_labels.tolist(), strict=True) if row[1]]
        pairs = [(a, b) for a, a_label in rows for b, b_label in rows if a_label == b_label]
    return sorted(map(sorted, SegmentGraph((a, b) for a, b in pairs if a != b).joined_neurons()))


def read_points_xyz(path, roles=SOMA_ROLES):
    def select_columns(header):
        return columns.names if (columns := find_point_columns(header, str(path), roles)) else []

    table = read_table(str(path), select_columns)
    columns = find_point_columns(table.header, str(path), roles)
    return (parse_points(table, columns) * (columns.unit_nm or table.unit_nm or 1))[:, ::-1].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "supervoxel_id,neuron_id\n1,1\n2,1\n3,2\n4,2\n5,3",
        "sv,body\n1.0,101\n2.0,101.0\n3,102\n4,102.00\n5,0.0\n6,0.0",
        ",id,valid,pt_supervoxel_id,pt_root_id\n0,5,t,1,7\n1,6,t,2,7\n2,7,t,3,8\n3,8,t,4,8\n4,9,f,5,8\n5,3,t,0,8",
        '"sv" "bodyId"\n"1" 1 1e+05\n"2" 2 100000\n"3" 3 8\n"4" 4 8\n"5" 5 NA',
        "# fragment segment\n" + "\n".join(f"{a:.18e} {b:.18e}" for a, b in ((1, 7), (2, 7), (3, 8), (4, 8))),
        f'sv,root_id\n1,="{ROOT_ID}"\n2,\'{ROOT_ID}\n3,{ROOT_ID + 1}\n4,{ROOT_ID + 1}',
        'sv,body\n1,"1,202"\n2,1202\n3,"1,203"\n4,1203',
        "sep=;\rOur cells\r;\rBody;Segment ID;Note\rMi1;1\r   \rMi1;2;x\rTm2;3;\rTm2;4;;",
        'sv, note, body\n1, "a, b", 7\n2,"two\nlines",7\n3,5" long,8\n4,,8',
        "sv,body\n1,7\n2,7\nsv,body\n3,8\n4,8",
        "id_a,id_b,xa,ya,za,xb,yb,zb,score\n1,2,0,0,0,0,0,0,0.01\n3,4,0,0,0,0,0,0,0.2",
        "u,v,probability\n1,2,0.9\n3,4,1\n5,NA,1\n6,NA,1\n7,0,1",
        "a,b,Verdict\n1,2,Merge\n2,3,Don't merge\n3,4,YES\n5,6,\n7,8,unsure",
        "sv1,sv2,label,score\n1,2,1,0.1\n2,3,0,0.9\n3,4,1.0,0.9\n5,6,-1,0.9",
        "source,target,rejected\n1,2,False\n2,3,True\n3,4,",
        "a,b,second_look\n1,2,accept\n2,3,reject\n3,4,accept",
        "a,b,label\n1,2,7\n3,4,1",
        "operation,supervoxel_a,supervoxel_b\nmerge,1,2\nmerge,2,3\nsplit,3,2\nsplit,1,2\nmerge,3,4\nmerge,2,1",
    ],
)
def test_agglomerations_read_alike(write_file, text):
    assert read_neurons(write_file(text)) == NEURONS
    assert read_neurons(write_file(gzip.compress(text.encode()), "table.csv.GZ")) == NEURONS


@pytest.mark.parametrize("missing", ["", "NA", "nan", "<NA>", "None", "NULL", "#N/A", "\\N", "0.0", "-1", "unassigned"])
@pytest.mark.parametrize("neurons", [(7, 8), ("Mi1", "Tm2")])
def test_a_missing_neuron_joins_nothing(write_file, missing, neurons):
    text = "sv,body\n1,{0}\n2,{0}\n3,{1}\n4,{1}\n5,{2}\n6,{2}".format(*neurons, missing)
    assert read_neurons(write_file(text)) == NEURONS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("7,8\n1,2\n3,4", "needs a header"),
        ("id,pt_root_id\n1,7\n2,7", "numbers CAVE annotations"),
        ("supervoxel_id,neuron_id,assigned_neuron_id\n1,7,8", "what a CAVE export omits"),
        ("sv,body,root_id\n1,7,7", "both body and root_id"),
        ("sv,body\n1,7\n\n2,orphan", "Line 4 .*'orphan' .* text among numeric IDs"),
        ("sv,body\n1.5,7", "Line 2 .*'1.5' .* not a segment ID"),
        (f"sv,body\n1,7\n{2**64},7", "Line 3 .* below 2\\^64"),
        ("sv,body\n1,1.23457E+11", "spreadsheet has rounded"),
        ("sv,body\n1,1.23457e+06", "spreadsheet has rounded"),
        (f"sv,body\n1,{ROOT_ID}.0", "rounded to a float"),
        (f"sv,body\n1,{int(float(ROOT_ID))}\n2,{int(float(ROOT_ID + 999))}", "rounded to a float"),
        ("sv,body\n1,7\n1,202,7", "Line 3 .* 3 cells, but the header has 2"),
        ('sv,body,note\n1,7,\n2,7,"open\n3,8,\n4,8,', "Line 3 .* quotes"),
        ("sv,body\n1,7".encode("utf-16"), "not UTF-8"),
        ("a,b,decision\n1,2,perhaps", "Line 2 .*'perhaps' in column decision"),
        ("a,b,decision\n1,2,accept\n2,1,reject", "Line 2 .* accepted here and rejected"),
        ("a,b,probability\n1,2,0.9\n2,3,0.02", "Line 3 .* candidates"),
        ("u,v,merge_score\n1,2,0.9", "unreviewed candidates"),
        ("source,target,syn_count\n1,2,9", "synaptic partners"),
    ],
)
def test_an_ambiguous_agglomeration_is_refused_with_the_cause(write_file, content, cause):
    with pytest.raises(InputError, match=cause):
        read_neurons(write_file(content))


def test_min_probability_selects_candidates(write_file):
    path = write_file("a;b;probability\n1;2;0,9\n2;3;0,89\n3;4;95 %\n5;6;")
    assert read_neurons(path, 0.9) == NEURONS


def test_exact_long_ids_are_not_taken_for_rounded_ones(write_file):
    ids = [2**53, 2**53 + 1, 2**63, 2**64 - 1]
    assert read_neurons(write_file("sv,body\n" + "".join(f"{it},{it // 2**63 + 1 << 60}\n" for it in ids))) == [
        ids[:2],
        ids[2:],
    ]


def test_rows_and_line_numbers_do_not_depend_on_the_block_size(write_file, monkeypatch):
    path = write_file(
        "sv,body,note\n" + "".join(f'{row},7,"a\nb"\n\n' if row % 7 == 0 else f"{row},7,\n" for row in range(1, 40))
    )
    expected = read_agglomeration(str(path))
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", 20)
    actual = read_agglomeration(str(path))
    assert actual.ids.tolist() == expected.ids.tolist() == list(range(1, 40))
    assert actual.table.line_numbers.tolist() == expected.table.line_numbers.tolist()
    assert actual.table.line_numbers[-1] == path.read_text().count("\n")


@pytest.mark.parametrize(("suffix", "write"), [(".parquet", parquet.write_table), (".feather", feather.write_feather)])
def test_cave_tables_keep_their_types_and_resolution(tmp_path, suffix, write):
    columns = {
        "id": [5, 6, 7, 8, 9, 10],
        "pt_supervoxel_id": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        "pt_root_id": [ROOT_ID, ROOT_ID, ROOT_ID + 1, ROOT_ID + 1, None, None],
        "bb_start_position": [[0, 0, 0]] * 6,
        "pt_position": [[2, 3, 1]] * 5 + [None],
    }
    metadata = {"PANDAS_ATTRS": json.dumps({"dataframe_resolution": [4, 8, 40]})}
    write(pa.table(columns, metadata=metadata), path := tmp_path / f"nuclei{suffix}")
    assert read_neurons(path) == NEURONS
    np.testing.assert_array_equal(read_points_xyz(path), [[8, 24, 40]] * 5 + [[np.nan] * 3])
    write(pa.table(columns | {"pt_root_id": [float(ROOT_ID)] * 6}), path)
    with pytest.raises(InputError, match=r"Row 1 .* rounded to a float"):
        read_neurons(path)


def test_lookup_tables_read_alike(tmp_path, write_file):
    neuron_ids = np.array([0, 1, 1, 2, 2, 3], np.uint64)
    np.savez(tmp_path / "lut.npz", fragment_segment_lut=[np.arange(6, dtype=np.uint64), neuron_ids])
    np.save(tmp_path / "edges.npy", np.array([(1, 2), (3, 4)], [("id_a", "<u8"), ("id_b", "<u8")]))
    with h5py.File(tmp_path / "view.hdf5", "w") as file:
        file["segment_to_agglomerate"] = neuron_ids
    spec = {"driver": "zarr3", "kvstore": f"file://{tmp_path}/view/segment_to_agglomerate"}
    ts.open(spec, create=True, dtype="uint64", shape=[6]).result().write(neuron_ids).result()
    layer = {"type": "segmentation", "equivalences": [["1", "2"], ["0", "3", "4"], ["0", "5"]]}
    write_file(json.dumps({"layers": [{"type": "image"}, layer]}), "state.json")
    write_file(json.dumps({"name": "cells", "classes": NEURONS}), "mapping.json")
    assert [read_neurons(path) for path in tmp_path.iterdir()] == [NEURONS] * 6
    with pytest.raises(InputError, match="equivalences in 2 layers"):
        read_neurons(write_file(json.dumps({"layers": {"a": layer, "b": layer}}), "state.json"))


@pytest.mark.parametrize("suffix", [".csv.gz", ".parquet", ".feather", ".npy", ".npz", ".h5", ".json"])
def test_a_damaged_file_is_refused(write_file, suffix):
    with pytest.raises(InputError, match=r"truncated|readable"):
        read_neurons(write_file(gzip.compress(b"sv,body\n1,7\n2,7\n")[:-12], f"table{suffix}"))


@pytest.mark.parametrize(
    "text",
    [
        'x,y,z\n2,3,1\n"1,202",8,3',
        "name,x,y,z\na,2,3,1\nb,1202,8,3\nTotal,1204,11,4",
        "x;y;z\n2,0;3;1\n1.202;8;3",
        "x\ty\tz\n2\t3\t1\n1 202\t8\t3",
        ",id,bb_start_position,pt_position\n0,11,[nan nan nan],[2 3 1]\n1,12,,[1.202e+03 8.000e+00 3.000e+00]",
        'bodyId,somaLocation\n5,"[2, 3, 1]"\n6,"{x:1202, y:8, z:3}"',
        "pos_x,pos_y,pos_z,soma_x,soma_y,soma_z\n9,9,9,2,3,1\n9,9,9,1202,8,3",
        "X (µm),Y (µm),Z (µm)\n0.002,0.003,0.001\n1.202,0.008,0.003",
        'Coordinate 1,Coordinate 2,Type\n"(2, 3, 1)",,Point\n"(1200, 8, 2)","(1204, 8, 4)",Line',
    ],
)
def test_point_tables_read_alike(write_file, text):
    np.testing.assert_allclose(read_points_xyz(write_file(text)), POINTS_XYZ)


@pytest.mark.parametrize(
    "text",
    [
        "pre_x,pre_y,pre_z,ctr_x,ctr_y,ctr_z,post_x,post_y,post_z\n0,0,0,2,3,1,9,9,9\n0,0,0,1202,8,3,9,9,9",
        "pre_pt_position,ctr_pt_position,post_pt_position\n[0 0 0],[2 3 1],[9 9 9]\n[0 0 0],[1202 8 3],[9 9 9]",
        "x_pre,y_pre,z_pre,x_post,y_post,z_post\n1,3,1,3,3,1\n1202,6,3,1202,10,3",
    ],
)
def test_a_synapse_lies_at_its_center(write_file, text):
    assert read_points_xyz(write_file(text), SYNAPSE_ROLES) == POINTS_XYZ


def test_neuroglancer_annotations_use_the_dimensions_of_their_layer(write_file):
    dimensions = {"z": [4e-8, "m"], "y": [8e-9, "m"], "x": [4e-9, "m"]}
    layer = {
        "source": {"url": "local://annotations", "transform": {"outputDimensions": dimensions}},
        "annotations": [
            {"type": "point", "point": [1, 3, 2]},
            {"type": "line", "pointA": [0, 0, 0], "pointB": [2, 2, 2]},
        ],
    }
    state = {"dimensions": {axis: [1e-9, "m"] for axis in "xyz"}, "layers": [layer]}
    assert read_points_xyz(write_file(json.dumps(state), "state.json")) == [[8, 24, 40], [4, 8, 40]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x;y;z\n950;0;0\n1,202;1;0", "Line 3 .*'1,202' .* thousands separator"),
        ("x;y;z\n950;0;0\n1.202;1;0", "Line 3 .*'1.202' .* thousands separator"),
        ("x,y,z\n1,,3", "Line 2 .* column y is not a coordinate"),
        ("x,y,z\n1,inf,3", "Line 2 .* column y is not a coordinate"),
        ("position\n[1 2]", "Line 2 .* three coordinates"),
        ("x,y,z,pos_x,pos_y,pos_z\n1,2,3,4,5,6", "several sets of coordinates"),
    ],
)
def test_an_ambiguous_point_is_refused_with_the_cause(write_file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_points_xyz(write_file(text))
