"""The CAVE export, replayed on a small model of PyChunkedGraph's rules."""

import csv
import itertools
import random
from collections import Counter, defaultdict
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from pyarrow import parquet

from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.jobs.backup import restore
from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.importing import import_agglomeration
from pathfinder_app.names import Export, Risk, State
from pathfinder_app.project import Description, Project
from pathfinder_engine.core.progress import silent
from pathfinder_engine.core.volume import Volume
from tests.bars import inside
from tests.support import BIG, GRID, OFFSET

# The supervoxels of the random histories are the cells of a grid, so that their contacts form cycles.
GRID_SHAPE_YX, CELL_SHAPE_ZYX = (3, 4), (4, 12, 12)
CELL_IDS = BIG + np.arange(1, 13, dtype=np.uint64).reshape(GRID_SHAPE_YX)
CONTACTS = [(int(CELL_IDS[a]), int(CELL_IDS[b])) for a, b in nx.grid_2d_graph(*GRID_SHAPE_YX).edges]


class ChunkedGraphModel:
    """Active edges with affinities that the export cannot know. An assertion stands for a `PreconditionError`."""

    def __init__(self, supervoxels, active_edges, rng):
        self.graph, self.rng = nx.empty_graph(supervoxels), rng
        self.activate_edges(active_edges)

    def activate_edges(self, edges):
        self.graph.add_edges_from((a, b, {"capacity": self.rng.randint(1, 100)}) for a, b in edges)

    def get_root(self, supervoxel):
        return frozenset(nx.node_connected_component(self.graph, supervoxel))

    def apply_merge(self, a, b):
        """Activate the contacts between the two roots or, if there are none, add an edge."""
        roots = {self.get_root(a), self.get_root(b)}
        assert len(roots) == 2, "the supervoxels of a merge must belong to different roots"
        self.activate_edges([pair for pair in CONTACTS if {*map(self.get_root, pair)} == roots] or [(a, b)])

    def apply_split(self, sources, sinks):
        assert sources.isdisjoint(sinks), "a supervoxel cannot be both a source and a sink"
        assert len({*map(self.get_root, sources | sinks)}) == 1, "the seeds of a split must belong to one root"
        flow_graph = self.graph.copy()  # An edge without a capacity cannot be cut.
        flow_graph.add_edges_from([*itertools.product(["source"], sources), *itertools.product(["sink"], sinks)])
        source_side, _ = nx.minimum_cut(flow_graph, "source", "sink")[1]
        self.graph.remove_edges_from(list(nx.edge_boundary(self.graph, source_side)))
        for seeds in (sources, sinks):
            assert len({*map(self.get_root, seeds)}) == 1, "each side of a split must stay connected"

    def replay_rows(self, rows):
        for _, group in itertools.groupby(rows, lambda row: row["operation_id"]):
            operations, sources, sinks = zip(
                *((row["operation"], row["supervoxel_a"], row["supervoxel_b"]) for row in group), strict=True
            )
            if operations == ("merge",):
                self.apply_merge(*sources, *sinks)
            else:
                assert set(operations) == {"split"}
                self.apply_split(set(sources), set(sinks))

    def get_roots(self):
        return set(map(frozenset, nx.connected_components(self.graph)))


def export_rows(snapshot, table, directory):
    export(snapshot, table, directory / f"{table}.parquet", overwrite=True)
    return parquet.read_table(directory / f"{table}.parquet").to_pylist()


def summarize_rows(rows):
    return [(row["edit_id"], row["operation"], row["supervoxel_a"] - BIG, row["supervoxel_b"] - BIG) for row in rows]


def import_mapping(project, config, neurons, directory):
    lines = [f"{supervoxel},{index}" for index, members in enumerate(neurons, 1) for supervoxel in members]
    (directory / "imported.csv").write_text("\n".join(["supervoxel_id,neuron_id", *lines]))
    import_agglomeration(project, config, str(directory / "imported.csv"), silent)


def compute_expected_roots(snapshot, directory):
    """Return the neurons of the exported mapping, with each cut supervoxel in the one that its omitted rows name."""
    omitted = parquet.read_table(directory / "cave.parquet.omitted.parquet").to_pylist()
    omitted_ids = {row["supervoxel_id"] for row in omitted}
    roots, voxel_counts, index = defaultdict(set), defaultdict(Counter), snapshot.dataset.index
    for row in export_rows(snapshot, Export.MAPPING, directory):
        voxel_counts[row["source_supervoxel_id"]][row["neuron_id"]] += index.voxels[index.row(row["supervoxel_id"])]
        if row["supervoxel_id"] not in omitted_ids:
            roots[row["neuron_id"]].add(row["source_supervoxel_id"])
    for row in omitted:
        counts = voxel_counts[row["source_supervoxel_id"]]
        assert row["neuron_id"] != row["assigned_neuron_id"]
        assert counts[row["assigned_neuron_id"]] == max(counts.values())
        assert row["source_supervoxel_id"] in roots[row["assigned_neuron_id"]]
    return set(map(frozenset, roots.values()))


def make_random_edit(client, rng):
    """Send one random merge, split, cut, undo or redo. Return its kind if the server accepted it."""

    def pick_point(cell_yx):
        y, x = (index * size + rng.choice([2, 9]) for index, size in zip(cell_yx, CELL_SHAPE_ZYX[1:], strict=True))
        return [OFFSET[2] + x + 0.5, OFFSET[1] + y + 0.5, OFFSET[0] + 1.5]

    kind = rng.choices(["merge", "split", "cut", "undo", "redo"], [4, 5, 2, 3, 1])[0]
    first_cell, second_cell = ([rng.randrange(count) for count in GRID_SHAPE_YX] for _ in range(2))
    points = [pick_point(first_cell), pick_point(first_cell if kind == "cut" else second_cell)]
    if kind == "merge":
        a, b = (client.get("/api/point", params=dict(zip("xyz", point, strict=True))).json() for point in points)
        body = {"a": a["supervoxel"], "b": b["supervoxel"], "points_xyz": points, "acknowledged": list(Risk)}
        response = client.post("/api/edits/merge", json=body)
    elif kind in ("split", "cut"):
        response = client.post("/api/edits/split", json={"seeds": [[{"point_xyz": point}] for point in points]})
    else:
        # Edit 1 is the import, which is CAVE's initial state.
        edit_id = rng.randint(2, max(2, client.get("/api/edits").json()[0]["edit_id"]))
        response = client.post(f"/api/edits/{edit_id}/{kind}", json={"acknowledged": list(Risk)})
    assert response.status_code < 500
    return kind if response.is_success else None


@pytest.mark.parametrize("seed", range(3))
def test_operations_reproduce_the_neurons_of_a_random_history(client_of, config, tmp_path, seed):
    rng, supervoxels = random.Random(seed), np.kron(CELL_IDS[None], np.ones(CELL_SHAPE_ZYX, np.uint64))
    image = np.random.default_rng(seed).integers(100, 200, supervoxels.shape, np.uint8)
    volumes = [Volume.of_array(array, GRID, OFFSET) for array in (image, supervoxels)]
    description = Description(image_source="generated", segmentation_source="generated")
    project = create_project(tmp_path / "grid", description, volumes, None)
    imported = list(nx.connected_components(nx.Graph(rng.sample(CONTACTS, 10))))
    import_mapping(project, config, imported, tmp_path)
    active_edges = [pair for pair in CONTACTS if any(members.issuperset(pair) for members in imported)]

    client, coverage = client_of(project), Counter()
    for _ in range(80):
        if not (kind := make_random_edit(client, rng)):
            continue
        rows = export_rows(snapshot := Snapshot(project, config), Export.CAVE, tmp_path)
        model = ChunkedGraphModel(CELL_IDS.ravel().tolist(), active_edges, rng)
        model.replay_rows(rows)
        assert model.get_roots() == compute_expected_roots(snapshot, tmp_path)
        for row, side in itertools.product(rows, "ab"):
            point_nm = [row[f"{axis}_{side}_nm"] for axis in "zyx"]
            assert project.dataset.supervoxel_at(point_nm) == row[f"supervoxel_{side}"]
        coverage.update([kind, *(f"exported {row['operation']}" for row in rows)])
    assert coverage.keys() >= {"merge", "split", "cut", "undo", "exported merge", "exported split"}


def test_the_released_sample_gives_valid_operations_and_lists_its_cuts(config, tmp_path):
    restore(Path(__file__).parents[1] / "samples/format-1-all-records/project.tar.gz", tmp_path / "released")
    snapshot = Snapshot(Project(tmp_path / "released"), config)
    summary = export(snapshot, Export.CAVE, tmp_path / "cave.csv")
    # Edit 11 splits the merge of edit 3. Edit 18 merges a child of 7 that holds few of its voxels.
    assert summarize_rows(export_rows(snapshot, Export.CAVE, tmp_path)) == [
        (2, "merge", 3, 4),
        (9, "merge", 5, 6),
        (10, "merge", 4, 5),
        (10, "merge", 8, 9),
    ]
    with (tmp_path / "cave.csv.omitted.csv").open() as file:
        omitted = [[int(cell) % BIG for cell in row[:5]] for row in list(csv.reader(file))[1:]]
    assert omitted == [[17, 14, 7, 14, 10], [17, 15, 7, 8, 10]]
    assert "cave.csv.omitted.csv lists 2" in summary


def test_a_split_whose_merge_was_undone_is_not_exported(lab, bars, config, tmp_path):
    merge = lab.owner.merge(BIG + 1, BIG + 2, acknowledged=list(Risk))
    lab.owner.split([inside(1)], [inside(2)])
    lab.owner.undo(merge.edit_id)
    assert export_rows(Snapshot(bars, config), Export.CAVE, tmp_path) == []


def test_every_state_starts_from_the_imported_agglomeration(bars, config, tmp_path):
    import_mapping(bars, config, [[BIG + 1, BIG + 2], [BIG + 7, BIG + 8]], tmp_path)
    assert export_rows(Snapshot(bars, config), Export.CAVE, tmp_path) == []
    automatic = summarize_rows(export_rows(Snapshot(bars, config, State.AUTO), Export.CAVE, tmp_path))
    assert automatic == [(None, "split", 7, 8), *((None, "merge", a, a + 1) for a in (2, 3, 4, 5, 8))]
