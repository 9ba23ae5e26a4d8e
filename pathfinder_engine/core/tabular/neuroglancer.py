"""Extracts point annotations and segment equivalences from a saved Neuroglancer state."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pathfinder_engine.core.errors import InputError, first_line
from pathfinder_engine.core.sources.stored import NM_PER_UNIT


@contextmanager
def open_json(source: str) -> Iterator[Any]:
    """Yield the parsed file, and report an unexpected structure met in the block as an `InputError`."""
    try:
        yield json.loads(Path(source).expanduser().read_bytes())
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{source} is not a readable Neuroglancer state: {first_line(error)}.") from error


def find_layer(state: dict[str, Any], key: str, source: str) -> dict[str, Any]:
    """Return the one layer of `state` that has entries under `key`. `state` may itself be a layer."""
    layers = state.get("layers", [state])
    if isinstance(layers, dict):  # The legacy form, by name.
        layers = [layer | {"name": name} for name, layer in layers.items()]
    layers = [layer for layer in layers if layer.get(key) and not layer.get("archived")]
    if not layers:
        raise InputError(f"{source} has no Neuroglancer layer with {key}.")
    if len(layers) > 1:
        names = ", ".join(str(layer.get("name")) for layer in layers)
        raise InputError(f"{source} has {key} in {len(layers)} layers ({names}); keep the one that is meant.")
    return dict(layers[0])


def read_annotations(source: str) -> pa.Table:
    """Return the center of each annotation: in nm if the state has a coordinate space, and otherwise in voxels."""
    with open_json(source) as state:
        layer = find_layer(state, "annotations", source)
        centers = np.array([_compute_center(annotation) for annotation in layer["annotations"]])
        layer_source = layer.get("source")
        layer_source = layer_source[0] if isinstance(layer_source, list) else layer_source
        transform = layer_source.get("transform", {}) if isinstance(layer_source, dict) else {}
        if "matrix" in transform:
            raise InputError(
                f"The annotation layer of {source} has a transform matrix; remove it to import the points."
            )
        dimensions = transform.get("inputDimensions") or transform.get("outputDimensions") or state.get("dimensions")
        if not dimensions:
            voxel_size_nm = state.get("navigation", {}).get("pose", {}).get("position", {}).get("voxelSize")
            if not voxel_size_nm:
                return pa.table(dict(zip("xyz", centers.T, strict=True)))
            dimensions = {axis: (size, "nm") for axis, size in zip("xyz", voxel_size_nm, strict=True)}
        names = list(transform.get("outputDimensions") or dimensions)
        columns = {}
        for axis in "xyz":
            scale, unit = list(dimensions.values())[index := names.index(axis)]
            columns[f"{axis}_nm"] = centers[:, index] * round(scale * NM_PER_UNIT[unit], 9)
        return pa.table(columns)


def _compute_center(annotation: dict[str, Any]) -> np.ndarray:
    points = [annotation[key] for key in ("point", "center", "pointA", "pointB") if key in annotation]
    if not points:
        raise ValueError(f"an annotation of type {annotation.get('type')} has no center")
    return np.asarray(np.mean(points, axis=0))
