"""Assertions that the exports of one project state agree with each other."""

import csv

import numpy as np

from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.names import Export
from pathfinder_engine.core.graph import SegmentGraph


def export_rows(snapshot, table, output_directory):
    """Export `table` as CSV and return its rows."""
    export(snapshot, Export(table), path := output_directory / f"{table}.csv", overwrite=True)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_exports_agree(project, config, output_directory, version=None):
    """Check the labels and each table against the mapping, from the files alone. Return the labels, z,y,x."""
    snapshot, base = Snapshot(project, config, version=version), project.dataset
    mapping, decisions, notes, points = (
        export_rows(snapshot, table, output_directory) for table in ("mapping", "decisions", "notes", "points")
    )
    candidates = export_rows(snapshot, "candidates", output_directory)
    export(snapshot, Export.LABELS, output_directory / "labels.npy", overwrite=True)
    labels, source_labels = np.load(output_directory / "labels.npy"), base.segmentation[0].read(base.box)
    neuron_ids = {int(row["supervoxel_id"]): int(row["neuron_id"]) for row in mapping}
    source_ids = {int(row["supervoxel_id"]): int(row["source_supervoxel_id"]) for row in mapping}
    assert set(np.unique(labels).tolist()) - {0} == set(neuron_ids.values())
    assert set(source_ids.values()) == set(base.index.ids.tolist())

    def get_index(row, suffix=""):
        return tuple(np.subtract([int(row[axis + suffix]) for axis in "zyx"], base.box.start))

    def get_pair(row):
        return int(row["segment_a"]), int(row["segment_b"])

    def is_joined(row):
        return len({neuron_ids[supervoxel] for supervoxel in get_pair(row)}) == 1

    for row in (*decisions, *candidates):
        for side in ("a", "b") if row["segment_b"] else ("a",):
            supervoxel, index = int(row[f"segment_{side}"]), get_index(row, f"_{side}")
            assert source_ids[supervoxel] == int(row[f"source_supervoxel_{side}"]), row
            if row.get("kind") != "cut" and source_labels[index] == source_ids[supervoxel]:
                assert labels[index] == neuron_ids[supervoxel], row
        assert row["segment_a"] != row["segment_b"], row
    for row in (*notes, *points):
        assert labels[get_index(row)] == int(row["neuron_id"] or 0), row

    links = [row for row in decisions if row["kind"] == "merge" and row["decision"] not in ("reject", "unsure")]
    graph = SegmentGraph(get_pair(row) for row in links if not row["severed_by"])
    assert {supervoxel: graph.neuron_of(supervoxel) for supervoxel in neuron_ids} == neuron_ids
    severs = [row for row in decisions if row["kind"] == "sever"]
    removals = {(row["edit_id"], row["source"], get_pair(row)) for row in severs}
    for row in links:
        assert not row["severed_by"] or (row["severed_by"], f"edit {row['edit_id']}", get_pair(row)) in removals, row
    separations = [*severs, *(row for row in decisions if (row["decision"], row["kind"]) == ("reject", "merge"))]
    assert not [row for row in (*separations, *candidates) if is_joined(row)]
    separated_pairs = {frozenset(map(neuron_ids.get, get_pair(row))) for row in separations}
    assert not [row for row in candidates if frozenset(map(neuron_ids.get, get_pair(row))) in separated_pairs]

    # Without an imported agglomeration, CAVE starts from single supervoxels. It cannot hold the children of a cut.
    cave_graph = SegmentGraph()
    for row in export_rows(snapshot, "cave", output_directory):
        a, b = int(row["supervoxel_a"]), int(row["supervoxel_b"])
        assert row["operation"] == "merge" and cave_graph.neuron_of(a) != cave_graph.neuron_of(b), row
        cave_graph.link([(a, b)])
    uncut_pairs = {(cave_graph.neuron_of(it), neuron_ids[it]) for it in neuron_ids if source_ids[it] == it}
    assert len(uncut_pairs) == len(dict(uncut_pairs)) == len({neuron_id for _, neuron_id in uncut_pairs})
    return labels
