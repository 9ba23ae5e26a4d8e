"""TIFF stacks in ImageJ's layout, which states the voxel size and the origin."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.volume import Volume

# ImageJ cannot open 64-bit integers, and converts 32-bit ones to float32, which is exact up to this value.
MAX_IMAGEJ_LABEL = 2**24
MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**25  # Leaves room for the pages' tags.


def create_tiff(path: Path, volume: Volume) -> np.memmap:
    """Create a TIFF stack with the geometry of `volume`, and return its writable z,y,x array."""
    size_z, size_y, size_x = volume.grid.voxel_size_nm
    # ImageJ computes a coordinate as (pixel - origin) * size.
    origin: dict[str, Any] = {f"{axis}origin": -start for axis, start in zip("zyx", volume.box.start, strict=True)}
    depth, dtype = volume.box.shape[0], volume.dtype
    # `imagej=True` would refuse uint32, which ImageJ reads, and uint64.
    description = tifffile.imagej_description(volume.box.shape, "ZYX", spacing=size_z, unit="nm", **origin)
    # ImageJ cannot open BigTIFF. Its own layout for a larger stack is one page followed by all the sections.
    page_count = depth if volume.box.voxels * dtype.itemsize <= MAX_CLASSIC_TIFF_BYTES else 1
    with tifffile.TiffWriter(path) as writer:
        location = writer.write(
            shape=(page_count, *volume.box.shape[1:]),
            dtype=dtype,
            photometric="minisblack",
            resolution=(1 / size_x, 1 / size_y),
            resolutionunit="NONE",
            description=description,
            metadata=None,
            returnoffset=True,
        )
    assert location is not None
    return np.memmap(path, dtype, "r+", location[0], volume.box.shape)


def narrow_labels(labels: Volume, max_label: int) -> Volume:
    """Return `labels` as uint16 or uint32 if ImageJ can hold `max_label` exactly, and otherwise unchanged."""
    if max_label > MAX_IMAGEJ_LABEL:
        return labels
    dtype = np.promote_types(np.min_scalar_type(max_label), np.uint16)
    return replace(labels, dtype=dtype, fetch=lambda box: labels.read(box).astype(dtype))


def rank_labels(labels: Volume, sorted_ids: np.ndarray) -> Volume:
    """Replace each ID in `labels` with its rank in `sorted_ids`, counted from 1. The background stays 0."""

    def fetch(box: Box) -> np.ndarray:
        local_labels, ids = renumber(labels.read(box))
        return sorted_ids.searchsorted(ids, "right").astype(np.uint64)[local_labels]

    return narrow_labels(replace(labels, fetch=fetch), len(sorted_ids))
