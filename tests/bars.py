"""A small project whose right answers can be seen at a glance.

Three bars run along x. The first is one neurite in six supervoxels, 1 to 6, with a candidate between neighbours.
The second is supervoxel 7, which holds two cells and the membrane between them, and is flagged there.
The third is the orphans 8 and 9.
"""

from dataclasses import replace

import numpy as np

from pathfinder_app.jobs.create import create_project
from pathfinder_app.project import Description
from pathfinder_app.storage.runs import save_run
from pathfinder_engine.core.morphology import Morphology, summary_of
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.volume import Volume
from tests.support import BIG, GRID, OFFSET

SHAPE, PIECE = (20, 72, 240), 40
MEMBRANE_X = 108
PROBABILITIES = {(1, 2): 0.99, (2, 3): 0.6, (3, 4): 0.95, (4, 5): 0.9, (5, 6): 0.8, (8, 9): 0.7}
IMPLAUSIBLE = (5, 6)


def labels():
    numbers = np.zeros(SHAPE, np.uint64)
    numbers[6:14, 8:18] = np.arange(SHAPE[2]) // PIECE + 1
    numbers[6:14, 30:42] = 7
    numbers[6:14, 52:62, 16:120], numbers[6:14, 52:62, 120:224] = 8, 9
    return np.where(numbers > 0, numbers + np.uint64(BIG), numbers)


def at(x, bar=0):
    """The point x,y,z on a bar's axis."""
    return (OFFSET[2] + x + 0.5, OFFSET[1] + (13, 36, 57)[bar] + 0.5, OFFSET[0] + 10.5)


def inside(number):
    return at(PIECE * number - PIECE // 2) if number < 7 else {7: at(30, 1), 8: at(60, 2), 9: at(170, 2)}[number]


def nm(point_xyz):
    return tuple(GRID.corner_nm(point_xyz[::-1]).tolist())


def key(a, b):
    return f"merge_{BIG + a}_{BIG + b}"


def create_bars(folder, config):
    supervoxels = labels()
    image = np.where(supervoxels > 0, 180, 60) + np.random.default_rng(0).integers(-20, 20, SHAPE)
    image[:, 30:42, MEMBRANE_X : MEMBRANE_X + 2] = 40
    volumes = [Volume.of_array(array, GRID, OFFSET) for array in (image.astype(np.uint8), supervoxels)]
    description = Description(image_source="generated", segmentation_source="generated", synthetic=True)
    project = create_project(folder, description, volumes, None)
    proposals = [Proposal(Kind.MERGER, (BIG + 7,), (nm(at(MEMBRANE_X + 6, 1)),), 0.9, "planted")]
    for (a, b), probability in PROBABILITIES.items():
        x, bar = (PIECE * a, 0) if a < 7 else (120, 2)
        points_nm, evidence = (nm(at(x - 1, bar)), nm(at(x, bar))), {"shape": 0.0 if (a, b) == IMPLAUSIBLE else 0.9}
        merge = Proposal(Kind.MERGE, (BIG + a, BIG + b), points_nm, probability, "planted", evidence, 10 - a)
        # Lengths that halve keep the queue in the order of the supervoxels.
        proposals.append(replace(merge, lengths_nm=(50.0 * 2 ** (9 - a), 50.0 * 2 ** (9 - b))))
    automatic = [(BIG + a, BIG + b, probability) for (a, b), probability in PROBABILITIES.items()]
    morphology = Morphology(summary_of(config.skeletons, project.dataset, project.dataset.index.ids.tolist()))
    save_run(project.database, project.dataset, "planted", proposals, automatic, morphology)
    return project


def edited(client):
    """Joins 1 to 5, splits them after 2, cuts 7 at its membrane, and marks the first neuron. Returns 7's pieces."""
    for number in range(1, 5):
        client.decide(client.item(key(number, number + 1)), "accept")
    client.split([inside(1)], [inside(5)])
    pieces = client.split([at(20, 1)], [at(220, 1)]).pieces
    client.set_status(BIG + 1, "complete")
    return pieces
