"""A project that release 0.1.0 stored opens whole.

The sample is the project of `tests/bars.py` with every kind of edit and record. `expected` holds what that release
exported from it. Neither is ever regenerated.
"""

import csv
from pathlib import Path

import numpy as np
import pytest

from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.jobs.backup import restore
from pathfinder_app.names import Action, Export, State
from pathfinder_app.project import Project
from tests.support import BIG, PASSWORD

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "samples" / "format-1-all-records"
EXPECTED_DIRECTORY = SAMPLE_DIRECTORY / "expected"
# The release named supervoxels that a cut had replaced. By row index and column, the child at that row's point.
RESOLVED_CHILDREN = {
    "candidates.csv": {(0, "segment_a"): 10},
    "decisions.csv": {(9, "segment_a"): 14, (10, "segment_b"): 14},
}


@pytest.fixture
def released_project(tmp_path):
    restore(SAMPLE_DIRECTORY / "project.tar.gz", tmp_path / "released")
    return Project(tmp_path / "released")


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("file_name", "table", "options"),
    [
        ("mapping.csv", Export.MAPPING, {}),
        ("mapping-auto.csv", Export.MAPPING, {"state": State.AUTO}),
        ("mapping-before-adoption.csv", Export.MAPPING, {"version": "before adoption"}),
        ("mapping-after-first-cut.csv", Export.MAPPING, {"version": "after first cut"}),
        ("candidates.csv", Export.CANDIDATES, {}),
        ("decisions.csv", Export.DECISIONS, {}),
        ("notes.csv", Export.NOTES, {}),
    ],
)
def test_tables_keep_their_released_columns(released_project, config, tmp_path, file_name, table, options):
    export(Snapshot(released_project, config, **options), table, tmp_path / file_name)
    expected = read_rows(EXPECTED_DIRECTORY / file_name)
    for (row_index, column), child in RESOLVED_CHILDREN.get(file_name, {}).items():
        expected[row_index][column] = str(BIG + child)
    assert [{column: row[column] for column in expected[0]} for row in read_rows(tmp_path / file_name)] == expected


def test_labels_are_unchanged(released_project, config, tmp_path):
    export(Snapshot(released_project, config), Export.LABELS, tmp_path / "labels.npy")
    assert np.array_equal(np.load(tmp_path / "labels.npy"), np.load(EXPECTED_DIRECTORY / "labels.npz")["labels"])


def test_every_record_is_served(released_project, client_of):
    client = client_of(released_project)

    def get_json(path):
        return client.get(f"/api/{path}").raise_for_status().json()

    edits = get_json("edits")
    assert len(edits) == 29
    assert {edit["action"] for edit in edits} == set(Action)
    assert {account["name"]: account["role"] for account in get_json("accounts")} == {
        "first": "proofreader",
        "second": "proofreader",
        "lead": "lead",
        "viewer": "viewer",
    }
    assert {version["name"] for version in get_json("versions")} == {"before adoption", "after first cut"}
    assert {assignment["name"] for assignment in get_json("assignments")} == {"first", "second"}
    assert [link["supervoxels"] for link in get_json("traces/1")["links"]] == [
        [str(BIG + 3), str(BIG + 4)],
        [str(BIG + 4), str(BIG + 5)],
    ]
    assert len(get_json("queues/checks")["items"]) == 2  # Of five audit samples, three are answered.
    assert [job["title"] for job in get_json("jobs")["jobs"]] == ["Export mapping"]
    preview = client.post("/api/previews/merge", json={"a": str(BIG + 1), "b": str(BIG + 10)}).json()
    assert "two-somas" in str(preview)
    assert client.post("/login", json={"name": "first", "password": PASSWORD}).is_success


def test_points_are_bound_to_current_supervoxels(released_project, config, tmp_path):
    export(Snapshot(released_project, config), Export.POINTS, tmp_path / "points.csv")
    assert [list(row.values()) for row in read_rows(tmp_path / "points.csv")] == [
        ["somas", "121", "216", "17", str(BIG + 1), str(BIG + 1)],
        ["somas", "121", "239", "17", str(BIG + 10), str(BIG + 10)],
        ["synapses", "241", "216", "17", str(BIG + 4), str(BIG + 3)],
        ["synapses", "321", "239", "17", str(BIG + 15), str(BIG + 8)],
        ["synapses", "271", "260", "17", str(BIG + 9), str(BIG + 8)],
        ["synapses", "104", "205", "8", "", ""],
    ]
