"""Builds the demo project from generated tissue."""

from pathlib import Path

import numpy as np

from pathfinder_app.jobs.create import create_project
from pathfinder_app.project import PROJECT_FILE, Description, Project
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.synthetic.tissue import GRID, generate_tissue

SHAPE = (96, 256, 256)
# Saved for `pathfinder evaluate`. Nothing else reads it.
REFERENCE_FILE = "reference.npy"


def demo_project(folder: Path, raw: bool = False, progress: Progress = silent) -> Project:
    """Generate the project, or open it with its decisions if an earlier demo left it there."""
    if (folder / PROJECT_FILE).exists():
        if not (project := Project(folder)).description.synthetic:
            raise InputError(f"{folder} is not a demo project; choose another --folder.")
        if (project.description.segmentation_source is None) != raw:
            raise InputError(
                f"{folder} holds the demo made {'without' if raw else 'with'} --raw; choose another --folder."
            )
        return project
    progress("Generating tissue", 0, 1)
    tissue = generate_tissue(SHAPE)
    progress("Generating tissue", 1, 1)
    description = Description(
        image_source="generated", segmentation_source=None if raw else "generated", synthetic=True
    )
    volumes = [Volume.of_array(array, GRID) for array in (tissue.image, tissue.supervoxels)[: 1 if raw else 2]]
    project = create_project(folder, description, volumes, SHAPE, progress)
    np.save(project.folder / REFERENCE_FILE, tissue.neurons)
    return project
