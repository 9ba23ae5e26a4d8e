"""Makes a large volume of a small one. Copies are mirrored, so that neurites run on across the joints."""

import math
from pathlib import Path

import numpy as np

from pathfinder_app.jobs.create import create_project
from pathfinder_app.project import Description, Project
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.volume import Volume


def mirrored_project(project: Project, folder: Path, copies: int, raw: bool, progress: Progress) -> Project:
    dataset, rows = project.dataset, max(it for it in range(1, math.isqrt(copies) + 1) if copies % it == 0)
    counts = (1, rows, copies // rows)
    volumes = [mirrored(dataset.image[0], counts)]
    if not raw:
        volumes.append(mirrored(dataset.segmentation[0], counts, dataset.index.ids if copies > 1 else None))
    description = Description(image_source="copied", segmentation_source=None if raw else "copied")
    return create_project(folder, description, volumes, None, progress)


def mirrored(volume: Volume, counts: tuple[int, int, int], ids: np.ndarray | None = None) -> Volume:
    """With `ids`, the volume holds those, and each copy gets numbers of its own."""
    sides, start = volume.box.shape, volume.box.start

    def fetch(box: Box) -> np.ndarray:
        axes = zip(box.start, box.stop, start, sides, strict=True)
        places = [np.divmod(np.arange(low, high) - first, side) for low, high, first, side in axes]
        within = [np.where(copy % 2, side - 1 - at, at) for (copy, at), side in zip(places, sides, strict=True)]
        source = Box.of_shape([np.ptp(it) + 1 for it in within], np.add(start, [it.min() for it in within]))
        voxels = volume.read(source)[np.ix_(*(it - it.min() for it in within))]
        if ids is None:
            return voxels
        copy = np.ravel_multi_index(np.ix_(*(copy for copy, _ in places)), counts)
        return np.where(voxels > 0, 1 + ids.searchsorted(voxels) + copy * len(ids), 0).astype(np.uint64)

    return Volume(volume.grid, Box.of_shape(np.multiply(sides, counts), start), volume.dtype, fetch)
