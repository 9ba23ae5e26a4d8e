"""The attribute conventions by which HDF5, Zarr and N5 files state an array's axes, voxel size and offset."""

import json
import re
from collections import ChainMap
from dataclasses import replace
from typing import Any

import numpy as np

from pathfinder_engine.core.errors import SourceError
from pathfinder_engine.core.sources.stored import SourceArray, get_nm_per_unit, parse_axis_names

Attributes = dict[str, Any]
_AXIS_KEYS = ("axis_names", "axes", "_ARRAY_DIMENSIONS", "DIMENSION_LABELS", "dimension_names")


def apply_attributes(array: SourceArray, path: list[str], lineage: list[Attributes], is_n5: bool) -> SourceArray:
    """Return `array` with the geometry that it or a parent group states. The nearest statement takes precedence.

    Args:
        path: The names of the array, its parent group, that group's parent, and so on.
        lineage: The attributes of each of those.
        is_n5: N5 lists dimensions in the reverse of the C order that COSEM and OME metadata use.
    """
    array = replace(array, axes=next(filter(None, (_get_axes(it, array) for it in lineage)), array.axes))
    if _is_cosem(lineage[0]):
        return _apply_cosem_transform(array, lineage[0]["transform"], is_n5)
    array = _apply_resolution(array, path[0], lineage)
    for depth, group in enumerate(lineage[1:], 1):
        for multiscale in get_multiscales(group):
            for level in multiscale["datasets"]:
                if level["path"].strip("./") != "/".join(reversed(path[:depth])):
                    continue
                if _is_cosem(level):
                    return _apply_cosem_transform(array, level["transform"], is_n5)
                return _apply_ome_level(array, multiscale, level, is_n5)
    return array


def get_multiscales(group: Attributes) -> list[Attributes]:
    return list(group.get("ome", group).get("multiscales", []))


def _get_axes(attributes: Attributes, array: SourceArray) -> str | None:
    candidates = [attributes[key] for key in _AXIS_KEYS if attributes.get(key)]
    if "axistags" in attributes:
        candidates.insert(0, [axis["key"] for axis in _parse_axistags(attributes)])
    for names in candidates:
        if isinstance(names, str):
            names = re.split(r"[,\s]+", names.strip()) if re.search(r"[,\s]", names) else list(names.replace("^", ""))
        if len(names) in (3, len(array.shape)) and (axes := parse_axis_names(names)):
            return axes
    return None


def _parse_axistags(attributes: Attributes) -> list[Attributes]:
    """Return ilastik's description of each axis."""
    tags = attributes["axistags"]
    return list((json.loads(tags) if isinstance(tags, str) else tags)["axes"])


def _get_resolution(attributes: Attributes, axes: str | None, units: Any) -> tuple[Any, Any] | None:
    """Return one node's voxel size, in array order, and its unit or units, which default to `units`."""
    if (pixel := attributes.get("pixelResolution")) is not None:
        return (pixel["dimensions"], pixel.get("unit", units)) if isinstance(pixel, dict) else (pixel, units)
    if (size := attributes.get("resolution", attributes.get("voxel_size"))) is not None:
        return size, units
    for key, unit in (("element_size_um", "um"), ("voxel_size_nm_zyx", "nm")):  # These are always z,y,x.
        if (size := attributes.get(key)) is not None:
            order = ["zyx".index(axis) for axis in axes or "" if axis in "zyx"]
            return (np.take(size, order) if len(order) == np.size(size) else size), unit
    if "axistags" in attributes:
        tags = [tag for tag in _parse_axistags(attributes) if tag["key"] in "xyz"]
        if all(tag.get("resolution") for tag in tags):
            axis_units = attributes.get("axis_units", {})
            axis_units = json.loads(axis_units) if isinstance(axis_units, str) else axis_units
            return [tag["resolution"] for tag in tags], [axis_units.get(tag["key"]) or units for tag in tags]
    return None


def _apply_resolution(array: SourceArray, name: str, lineage: list[Attributes]) -> SourceArray:
    """Apply the conventions of CREMI, funlib, chunkflow, ilastik, N5 Viewer and Paintera."""
    inherited = ChainMap(*lineage)
    offset, units = inherited.get("offset"), inherited.get("units", inherited.get("unit", "nm"))
    array = replace(array, offset=inherited.get("voxel_offset", inherited.get("global_offset")))
    resolutions = ((depth, _get_resolution(it, array.axes, units)) for depth, it in enumerate(lineage))
    depth, resolution = next((it for it in resolutions if it[1]), (0, None))
    factors = lineage[0].get("downsamplingFactors")
    if depth and factors is None and re.fullmatch(r"s\d+", name):
        # A group's voxel size is that of s0. Without factors, that of any other level is unknown.
        listed = lineage[1].get("downsamplingFactors") or lineage[1].get("scales") or [1]
        factors = listed[int(name[1:])] if int(name[1:]) < len(listed) else np.nan
    size, units = resolution or (np.nan, units)
    size = np.array(size, float, ndmin=1) * np.array(1 if factors is None else factors, float)
    array = replace(array, voxel_size_nm=size * get_nm_per_unit(units))
    if offset is None:
        return array
    if np.isnan(size).all():
        return replace(array, offset_nm=np.array(offset, float) * get_nm_per_unit(units))
    return replace(array, offset=np.array(offset, float) / np.where(size > 0, size, np.nan))


def _is_cosem(attributes: Attributes) -> bool:
    return isinstance(attributes.get("transform"), dict) and "scale" in attributes["transform"]


def _apply_cosem_transform(array: SourceArray, transform: Attributes, is_n5: bool) -> SourceArray:
    """COSEM's `translate` is the first voxel's center."""
    step = -1 if is_n5 == (transform.get("order", "C") == "C") else 1
    scale = np.array(transform["scale"], float)
    return replace(
        array,
        axes=parse_axis_names(transform.get("axes", "zyx")[::step]),
        voxel_size_nm=(scale * get_nm_per_unit(transform.get("units", "nm")))[::step],
        offset=(transform.get("translate", 0) / scale - 0.5)[::step],
        is_centered=True,
    )


def _apply_ome_level(array: SourceArray, multiscale: Attributes, level: Attributes, is_n5: bool) -> SourceArray:
    """Apply OME-NGFF 0.1 to 0.6. A translation is the first voxel's center."""
    transforms = level.get("coordinateTransformations", [])
    axes = multiscale.get("axes", "tczyx"[-len(array.shape) :])
    if systems := multiscale.get("coordinateSystems"):
        output = (multiscale.get("coordinateTransformations") or transforms)[-1].get("output")
        output_name = output.get("name") if isinstance(output, dict) else output
        axes = next((system for system in systems if system["name"] == output_name), systems[0])["axes"]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    scale, center, has_translation = np.ones(len(axes)), np.zeros(len(axes)), False
    pending = transforms + multiscale.get("coordinateTransformations", [])
    while pending:
        match transform := pending.pop(0):
            case {"type": "sequence", "transformations": steps}:
                pending[:0] = steps
            case {"scale": factors}:
                scale, center = scale * factors, center * factors
            case {"translation": translation}:
                center, has_translation = center + translation, True
            case {"type": "identity"}:
                pass
            case _:
                raise SourceError(f"its OME transformation {transform.get('type')!r} is not a scale or a translation")
    names = [axis["name"] for axis in axes]
    step = -1 if is_n5 and names[-1].lower() == "x" else 1
    size_nm = scale * get_nm_per_unit([axis.get("unit") for axis in axes])
    array = replace(array, axes=parse_axis_names(names[::step]) or array.axes)
    if transforms and not np.isnan(size_nm).all():
        array = replace(array, voxel_size_nm=size_nm[::step], is_centered=True)
    if has_translation:
        array = replace(array, offset=(center / np.where(scale, scale, 1) - 0.5)[::step], is_centered=True)
    return array
