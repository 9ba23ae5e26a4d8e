"""Creates a project. It is built in a hidden folder beside its place, and appears only when it is whole."""

import shutil
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from pathfinder_app.project import DATABASE_FILE, PREVIEW_FILE, PROJECT_FILE, VOLUMES_FOLDER, Description, Project
from pathfinder_app.storage.database import open_database
from pathfinder_engine.core.blocks import fingerprint
from pathfinder_engine.core.errors import InputError, SourceError, StorageError
from pathfinder_engine.core.geometry import Box, box_inside
from pathfinder_engine.core.importing import import_dataset
from pathfinder_engine.core.manifest import MANIFEST_FILE
from pathfinder_engine.core.preview import preview_of
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.sources import Placement, open_overlaid, open_sources
from pathfinder_engine.core.sources.locations import absolute_source
from pathfinder_engine.core.sources.shapes import copy_shapes
from pathfinder_engine.core.volume import Volume


def create_from_sources(
    folder: Path,
    image: str,
    segmentation: str | None,
    placements: tuple[Placement, Placement],
    box: Box | None = None,
    reuses_shapes: bool = True,
    progress: Progress = silent,
) -> Project:
    """`placements` are the image's and the segmentation's."""
    sources = [image, segmentation] if segmentation else [image]
    volumes = open_overlaid(image, segmentation, *placements) if segmentation else open_sources(sources, placements[0])
    if box:
        volumes = [replace(volume, box=box_inside(volume.box, box.start, box.stop)) for volume in volumes]
    description = Description(
        image_source=absolute_source(image), segmentation_source=segmentation and absolute_source(segmentation)
    )
    geometry = [(volume.grid, volume.box, volume.dtype) for volume in volumes]
    is_moved = any(it.voxel_size_nm or it.offset for it in placements)  # Its shapes would then lie elsewhere.
    shapes = segmentation if reuses_shapes and not is_moved else None
    return create_project(folder, description, volumes, (geometry, shapes), progress, shapes, may_have_changed=True)


def create_project(
    folder: Path,
    description: Description,
    volumes: list[Volume],
    inputs: object,
    progress: Progress = silent,
    shapes_source: str | None = None,
    may_have_changed: bool = False,
) -> Project:
    """`volumes` is the image, then any segmentation. An interrupted call with the same `inputs` is resumed.

    Set `may_have_changed` unless `inputs` determines the voxels.
    """
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose a new name for the project.")
    workshop = folder.with_name(f".{folder.name}.importing")
    draft = workshop / fingerprint(description, inputs)
    try:
        lock = FileLock(workshop / "lock").acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another `pathfinder init` is already creating {folder}.") from error
    try:
        with lock:
            image, *segmentation = volumes
            # A finished import has no block records to resume from, and its cache is stale.
            if (draft / VOLUMES_FOLDER / MANIFEST_FILE).exists():
                shutil.rmtree(draft)
            labels = next(iter(segmentation), None)
            dataset = import_dataset(draft / VOLUMES_FOLDER, image, labels, progress, may_have_changed)
            if shapes_source:
                copy_shapes(shapes_source, dataset, progress)
            preview_of(dataset).save(draft / PREVIEW_FILE)
            open_database(draft / DATABASE_FILE).dispose()
            (draft / PROJECT_FILE).write_text(description.model_dump_json(indent=2), encoding="utf-8")
            draft.replace(folder)
    except InputError as error:
        if not isinstance(error, SourceError | StorageError):
            shutil.rmtree(workshop)
        raise
    shutil.rmtree(workshop)
    return Project(folder)
