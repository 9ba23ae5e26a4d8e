import os
import shutil
import uuid
from pathlib import Path

import numpy as np
import psycopg
import pytest
from hypothesis import settings

from pathfinder_app.config import load_config
from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.precompute import precompute
from pathfinder_app.project import Description, Project
from pathfinder_app.storage.copying import move_database
from pathfinder_app.storage.postgres import parse_url
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.synthetic.tissue import generate_tissue
from tests.bars import create_bars
from tests.support import ALONE, BIG, GRID, OFFSET, Server

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def config():
    return load_config()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PATHFINDER_TEST_DATA", "missing"))
    if not (folder / "mouse_val.h5").exists():
        pytest.skip("PATHFINDER_TEST_DATA does not name a folder of real EM")
    return folder


@pytest.fixture(scope="session")
def tissue():
    return generate_tissue((48, 150, 200), seed=3)


@pytest.fixture(scope="session")
def cells():
    return generate_tissue((48, 256, 256), seed=2, whole_cells=True)


@pytest.fixture(scope="session")
def supervoxels(tissue):
    return np.where(tissue.supervoxels > 0, tissue.supervoxels + np.uint64(BIG), np.uint64(0))


@pytest.fixture(scope="session")
def neuron_of(tissue, supervoxels):
    """The reference neuron of each supervoxel that is not a planted merger."""
    inside = (tissue.supervoxels > 0) & ~np.isin(tissue.supervoxels, tissue.merged_supervoxels)
    return {s: np.bincount(tissue.neurons[supervoxels == s]).argmax() for s in np.unique(supervoxels[inside]).tolist()}


@pytest.fixture(scope="session")
def imported_folder(tmp_path_factory, tissue, supervoxels):
    description = Description(image_source="generated", segmentation_source="generated", synthetic=True)
    volumes = [Volume.of_array(array, GRID, OFFSET) for array in (tissue.image, supervoxels)]
    return create_project(tmp_path_factory.mktemp("imported") / "tissue", description, volumes, None).folder


@pytest.fixture(scope="session")
def precomputed_folder(tmp_path_factory, imported_folder, config):
    folder = shutil.copytree(imported_folder, tmp_path_factory.mktemp("precomputed") / "tissue")
    precompute(Project(folder), config, ALONE)
    return folder


def pytest_generate_tests(metafunc):
    if "copy_of" in metafunc.fixturenames and metafunc.definition.get_closest_marker("both_databases"):
        metafunc.parametrize("database_kind", ["sqlite", "postgresql"])


@pytest.fixture
def database_kind():
    return "sqlite"


@pytest.fixture
def empty_database():
    if not (server := os.environ.get("PATHFINDER_TEST_POSTGRES")):
        pytest.skip("PATHFINDER_TEST_POSTGRES does not name a server")
    name = f"pathfinder_test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
        yield parse_url(server).set(database=name)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def copy_of(request, tmp_path, database_kind):
    url = request.getfixturevalue("empty_database") if database_kind == "postgresql" else None

    def copy(folder, name):
        project = Project(shutil.copytree(folder, tmp_path / name))
        if url:
            move_database(project, url)
        return project

    return copy


@pytest.fixture
def fresh_project(copy_of, imported_folder):
    return copy_of(imported_folder, "fresh")


@pytest.fixture
def project(copy_of, precomputed_folder):
    return copy_of(precomputed_folder, "tissue")


@pytest.fixture(scope="session")
def bars_folder(tmp_path_factory, config):
    return create_bars(tmp_path_factory.mktemp("bars") / "bars", config).folder


@pytest.fixture
def bars(copy_of, bars_folder):
    return copy_of(bars_folder, "bars")


@pytest.fixture
def serve():
    servers = []

    def start(project, *options):
        servers.append(Server(project.folder, *options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="session")
def split_supervoxel(neuron_of, supervoxels):
    """The largest piece of an axon that was cut into four."""
    pieces = [supervoxel for supervoxel, neuron in neuron_of.items() if [*neuron_of.values()].count(neuron) == 4]
    return max(pieces, key=lambda supervoxel: (supervoxels == supervoxel).sum())
