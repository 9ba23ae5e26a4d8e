"""Exported tables are imported again, into the same project, one with another cut, and one without edits."""

import csv
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.jobs.backup import restore
from pathfinder_app.jobs.importing import import_agglomeration, import_proposals
from pathfinder_app.jobs.landmarks import import_landmarks
from pathfinder_app.jobs.seeds import read_seeds
from pathfinder_app.names import Action, Decision, Export, Landmark, Risk
from pathfinder_app.project import Project
from pathfinder_app.review.deciding import decide, merge
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.places import Click
from pathfinder_app.review.splitting import plan_split, split
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit, Mark, append_edits
from pathfinder_app.storage.landmarks import read_landmarks
from pathfinder_app.storage.outside import read_outside_proposals
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import silent
from pathfinder_engine.core.proposal import Kind, Proposal
from tests.bars import at, inside, key, nm
from tests.support import BIG

OWNER = Request("owner", acknowledged=frozenset(Risk))
SUFFIXES = pytest.mark.parametrize("suffix", [".csv", ".parquet"])


@pytest.fixture
def export_table(config, tmp_path):
    def write(project, what, suffix=".csv"):
        export(Snapshot(project, config), what, path := tmp_path / f"{what}{suffix}", overwrite=True)
        return str(path)

    return write


def split_between(workbench, first_xyz, second_xyz):
    plan = plan_split(workbench, [[Click(nm(first_xyz))], [Click(nm(second_xyz))]])
    workbench.commit(OWNER, partial(split, plan, None))


def merge_at(workbench, *points_xyz):
    points_nm = tuple(map(nm, points_xyz))
    proposal = Proposal(Kind.MERGE, tuple(map(workbench.dataset.supervoxel_at, points_nm)), points_nm, None, "manual")
    workbench.commit(OWNER, partial(merge, proposal))


@pytest.fixture(scope="module")
def template_directories(bars_folder, config, tmp_path_factory):
    """`source` has the neurons 1-2-left, 3-4-5 and right-8, where left and right are the children of 7."""
    directories = {"fresh": bars_folder}
    for name, left_x in (("other_cut", 180), ("same_cut", 20), ("source", 20)):
        directories[name] = shutil.copytree(bars_folder, tmp_path_factory.mktemp(name) / name)
        workbench = Workbench(Project(directories[name]), config)
        split_between(workbench, at(left_x, 1), at(220, 1))
    for number in range(1, 5):
        workbench.commit(OWNER, partial(merge, workbench.item(key(number, number + 1))))
    split_between(workbench, inside(1), inside(5))
    merge_at(workbench, inside(1), at(20, 1))
    merge_at(workbench, at(220, 1), inside(8))
    workbench.commit(OWNER, partial(decide, workbench.item(key(8, 9)), Decision.REJECT, None))
    return directories


@pytest.fixture
def projects(template_directories, copy_of):
    copies = {name: copy_of(directory, name) for name, directory in template_directories.items()}
    left, right = (Ledger.of(copies["source"]).cuts.today(BIG + 7, nm(at(x, 1))) for x in (20, 220))
    return SimpleNamespace(**copies, left=left, right=right)


def get_neurons(project):
    return sorted(map(sorted, Ledger.of(project).graph.joined_neurons()))


def add_offset(*neurons):
    return [[BIG + number for number in neuron] for neuron in neurons]


@SUFFIXES
@pytest.mark.parametrize("what", [Export.MAPPING, Export.DECISIONS])
def test_neurons_survive_a_round_trip(projects, config, export_table, what, suffix):
    path, expected = export_table(projects.source, what, suffix), get_neurons(projects.source)
    revision = Ledger.of(projects.source).revision
    assert import_agglomeration(projects.source, config, path, silent) == f"{path} adds no merge to this project."
    assert Ledger.of(projects.source).revision == revision
    import_agglomeration(projects.same_cut, config, path, silent)
    assert get_neurons(projects.same_cut) == expected and len(expected) == 3
    for project in (projects.fresh, projects.other_cut):
        assert f"({BIG + 7}) by cuts that this project lacks" in import_agglomeration(project, config, path, silent)
        assert get_neurons(project) == add_offset([1, 2], [3, 4, 5])
        neurons = Ledger.of(project).neurons
        assert (
            neurons.are_parted(BIG + 8, BIG + 9) == neurons.are_parted(BIG + 1, BIG + 5) == (what is Export.DECISIONS)
        )


@pytest.mark.parametrize("what", [Export.MAPPING, Export.DECISIONS])
def test_a_cut_within_one_neuron_needs_no_cut_in_the_target(projects, config, export_table, what):
    merge_at(Workbench(projects.source, config), at(20, 1), at(220, 1))
    import_agglomeration(projects.fresh, config, export_table(projects.source, what), silent)
    assert get_neurons(projects.fresh) == add_offset([1, 2, 7, 8], [3, 4, 5])


@pytest.mark.parametrize("text", ["sv,body\n{one},5\n{seven},5\n{nine},5", "a,b\n{one},{seven}\n{seven},{nine}"])
def test_a_table_of_the_source_does_not_undo_a_cut(projects, config, tmp_path, text):
    (path := tmp_path / "t.csv").write_text(text.format(one=BIG + 1, seven=BIG + 7, nine=BIG + 9))
    import_agglomeration(projects.same_cut, config, str(path), silent)
    graph = Ledger.of(projects.same_cut).graph
    assert graph.neuron_of(projects.left) == BIG + 1 != graph.neuron_of(projects.right)
    assert len(graph.members(BIG + 9)) > 1


def test_decisions_that_name_a_cut_supervoxel_join_nothing_through_it(bars, config, tmp_path):
    rows = [
        "edit_id,decision,kind,segment_a,segment_b,source",
        f"1,accept,merge,{BIG + 1},{BIG + 7},manual",
        f"2,accept,merge,{BIG + 7},{BIG + 9},manual",
        f"3,split,cut,{BIG + 10},{BIG + 11},supervoxel {BIG + 7}",
        f"4,accept,merge,{BIG + 2},{BIG + 3},manual",
    ]
    (path := tmp_path / "decisions.csv").write_text("\n".join(rows))
    assert "cuts that this project lacks" in import_agglomeration(bars, config, str(path), silent)
    assert get_neurons(bars) == add_offset([2, 3])


@SUFFIXES
def test_cave_operations_are_replayed(projects, config, export_table, suffix):
    import_agglomeration(projects.fresh, config, export_table(projects.source, Export.CAVE, suffix), silent)
    graph = Ledger.of(projects.fresh).graph
    assert [graph.neuron_of(BIG + number) - BIG for number in (2, 4, 5, 6)] == [1, 3, 3, 6]
    assert len({graph.neuron_of(BIG + number) for number in (1, 8, 9)}) == 3


def test_cave_operations_on_an_imported_agglomeration_need_the_mapping(
    bars, bars_folder, copy_of, config, export_table, tmp_path
):
    (mapping := tmp_path / "base.csv").write_text("sv,body\n" + "".join(f"{BIG + it},1\n" for it in (1, 2, 3)))
    fresh, agglomerated = copy_of(bars_folder, "fresh"), copy_of(bars_folder, "agglomerated")
    for project in (bars, agglomerated):
        import_agglomeration(project, config, str(mapping), silent)
    split_between(workbench := Workbench(bars, config), inside(2), inside(3))
    merge_at(workbench, inside(3), inside(4))
    path = export_table(bars, Export.CAVE)
    assert "adds no merge" in import_agglomeration(bars, config, path, silent)
    for project in (fresh, agglomerated):
        with pytest.raises(InputError, match="import a mapping of the result"):
            import_agglomeration(project, config, path, silent)


def test_a_split_that_cannot_be_applied_is_refused(bars, config, tmp_path):
    path = tmp_path / "cave.csv"

    def import_rows(*rows):
        lines = (f"{operation},{BIG + a},{BIG + b}" for operation, a, b in rows)
        path.write_text("\n".join(["operation,supervoxel_a,supervoxel_b", *lines]))
        import_agglomeration(bars, config, str(path), silent)

    import_rows(("merge", 1, 2))
    for rows, cause in (
        ([("split", 1, 2), ("merge", 3, 4)], "one neuron here"),
        ([("split", 5, 6), ("merge", 3, 4)], "edits an agglomeration"),
        ([("merge", 3, 4), ("merge", 4, 5), ("split", 3, 5)], "Line 4 .* does not name the merges"),
    ):
        with pytest.raises(InputError, match=cause):
            import_rows(*rows)
    assert get_neurons(bars) == add_offset([1, 2])


@SUFFIXES
def test_candidates_of_a_child_supervoxel_come_back_as_proposals(projects, config, export_table, tmp_path, suffix):
    (path := tmp_path / "t.csv").write_text(f"a,b,p\n{projects.left},{BIG + 6},0.25")
    import_proposals(projects.source, str(path), silent)
    path = export_table(projects.source, Export.CANDIDATES, suffix)
    queue = Workbench(projects.source, config).queues.forecast()
    likely, unlikely = sorted((round(it.probability, 6) for it in queue), reverse=True)
    for project, expected_id in ((projects.same_cut, projects.left), (projects.fresh, BIG + 7)):
        import_proposals(project, path, silent)
        proposals = {it.supervoxels: it.probability for it in read_outside_proposals(project.database)}
        assert proposals == {(BIG + 5, BIG + 6): likely, (BIG + 6, expected_id): unlikely}
        assert (BIG + 6, expected_id) in [it.supervoxels for it in Workbench(project, config).queues.forecast()]


@SUFFIXES
def test_a_table_of_another_kind_is_refused(bars, config, export_table, suffix):
    append_edits(bars.database, [Edit(Action.NOTE, "owner", mark=Mark(BIG + 1, nm(inside(1)), "soma"))])
    candidates, notes = (export_table(bars, what, suffix) for what in (Export.CANDIDATES, Export.NOTES))
    for path, cause in ((candidates, "unreviewed candidates"), (notes, "needs a header")):
        with pytest.raises(InputError, match=cause):
            import_agglomeration(bars, config, path, silent)
    for path, cause in ((candidates, "needs a header"), (notes, "lists no somas")):
        with pytest.raises(InputError, match=cause):
            import_landmarks(bars, Landmark.SOMAS, path, None)
    assert not get_neurons(bars)
    import_agglomeration(bars, config, candidates, silent, min_probability=0.95)
    assert get_neurons(bars) == add_offset([1, 2], [3, 4])


@SUFFIXES
def test_points_survive_a_round_trip(projects, export_table, tmp_path, suffix):
    points_xyz = {Landmark.SOMAS: [inside(4), at(220, 1)], Landmark.SYNAPSES: [at(20, 1), at(2, 2)]}
    for kind, points in points_xyz.items():
        (path := tmp_path / "t.csv").write_text("\n".join(["x,y,z", *(",".join(map(str, it)) for it in points)]))
        import_landmarks(projects.source, kind, str(path), None)
    with Path(export_table(projects.source, Export.POINTS)).open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["kind", "x", "y", "z", "supervoxel_id", "neuron_id"]
    expected = [
        ["somas", *map(int, inside(4)), BIG + 4, BIG + 3],
        ["somas", *map(int, at(220, 1)), projects.right, BIG + 8],
        ["synapses", *map(int, at(20, 1)), projects.left, BIG + 1],
        ["synapses", *map(int, at(2, 2)), "", ""],
    ]
    assert rows == [list(map(str, row)) for row in expected]
    path = export_table(projects.source, Export.POINTS, suffix)
    for kind, points in points_xyz.items():
        assert import_landmarks(projects.fresh, kind, path, None) == f"Imported 2 {kind}."
        assert read_landmarks(projects.fresh.database, kind).tolist() == [list(nm(point)) for point in points]
    seeds = read_seeds(path, projects.fresh.dataset, False)
    assert [seed.supervoxel for seed in seeds] == [BIG + 4, BIG + 7, BIG + 7]


@pytest.mark.parametrize("name", ["mapping.csv", "decisions.csv"])
def test_tables_of_the_first_release_keep_their_meaning(bars, config, tmp_path, name):
    sample_directory = Path(__file__).parents[1] / "samples" / "format-1-all-records"
    restore(sample_directory / "project.tar.gz", tmp_path / "released")
    path = str(sample_directory / "expected" / name)
    message = import_agglomeration(Project(tmp_path / "released"), config, path, silent)
    assert message == f"{path} adds no merge to this project."
    import_agglomeration(bars, config, path, silent)
    assert get_neurons(bars) == add_offset([1, 2], [3, 4, 5, 6], [8, 9])
