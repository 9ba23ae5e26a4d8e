"""Running precompute again deletes nobody's work, and a damaged cache file is rebuilt."""

import shutil

import pytest

from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.precompute import SUPERVOXELS_KEPT, precompute, precompute_shapes
from pathfinder_app.project import Description, Project
from pathfinder_app.storage import tables
from pathfinder_app.storage.runs import latest_run, read_auto_links
from pathfinder_engine.core.progress import silent
from pathfinder_engine.core.volume import Volume
from tests.support import ALONE, GRID, OFFSET, changed, plant_trace, stored_rows

RECORD_TABLES = ("assignments", "samples", "versions", "outside_proposals")


@pytest.fixture(scope="module")
def watershed(config):
    return changed(config, segmentation={"method": "watershed"})


def create_image_project(directory, tissue):
    description = Description(image_source="generated", segmentation_source=None, synthetic=True)
    return create_project(directory, description, [Volume.of_array(tissue.image[8:16, :48, :56], GRID, OFFSET)], None)


@pytest.fixture(scope="module")
def segmented_directory(tmp_path_factory, tissue, watershed):
    project = create_image_project(tmp_path_factory.mktemp("reruns") / "tissue", tissue)
    precompute(project, watershed, ALONE)
    return project.folder


def insert_record(project, table_name):
    with project.database.begin() as connection:
        connection.execute(tables.metadata.tables[table_name].insert(), {"body": "{}"})


@pytest.mark.parametrize("table_name", [*RECORD_TABLES, "traces"])
def test_a_changed_setting_keeps_supervoxels_that_a_record_names(segmented_directory, tmp_path, watershed, table_name):
    project, messages = Project(shutil.copytree(segmented_directory, tmp_path / "copy")), []
    plant_trace(project) if table_name == "traces" else insert_record(project, table_name)
    manifest, rows = project.manifest, stored_rows(project)
    precompute(project, changed(watershed, segmentation={"fill_voxels": 1}), ALONE, notify=messages.append)
    assert messages == [SUPERVOXELS_KEPT] and Project(project.folder).manifest == manifest
    assert all(stored_rows(project)[name] == rows[name] for name in (table_name, "trace_links"))


def test_a_trace_stored_during_segmentation_keeps_the_supervoxels(segmented_directory, tmp_path, watershed):
    project = Project(shutil.copytree(segmented_directory, tmp_path / "copy"))
    manifest = project.manifest

    def store_trace(step, done, total):
        if (step, done) == ("Watershed", 0):
            plant_trace(project)

    precompute(project, changed(watershed, segmentation={"fill_voxels": 1}), ALONE, store_trace)
    assert Project(project.folder).manifest == manifest and len(stored_rows(project)["traces"]) == 1


def test_the_first_segmentation_keeps_earlier_assignments(tmp_path, tissue, watershed):
    insert_record(project := create_image_project(tmp_path / "tissue", tissue), "assignments")
    precompute(project, watershed, ALONE)
    assert project.manifest.supervoxels and len(stored_rows(project)["assignments"]) == 1


@pytest.mark.both_databases
def test_precompute_without_models_keeps_proposals_and_the_automatic_result(bars, config):
    before, auto_links = latest_run(bars.database, bars.dataset), read_auto_links(bars.database)
    shutil.rmtree(bars.dataset.cache)
    precompute_shapes(bars, config, ALONE, silent)
    after = latest_run(bars.database, bars.dataset)
    assert (after.source, after.proposals) == (before.source, before.proposals) and before.proposals
    assert read_auto_links(bars.database) == auto_links != []
    assert after.id > before.id and len(after.morphology.summary["id"]) == 9


@pytest.mark.parametrize("byte_count", [0, 5, -8])
def test_a_damaged_morphology_file_counts_as_missing_and_is_rebuilt(bars, config, byte_count):
    (path,) = bars.dataset.cache.glob("morphology-*.safetensors")
    expected = path.read_bytes()
    path.write_bytes(expected[:byte_count])
    run = latest_run(bars.database, bars.dataset)
    assert run.morphology is None and run.proposals
    assert latest_run(bars.database, bars.dataset, config.skeletons).morphology and path.read_bytes() == expected
