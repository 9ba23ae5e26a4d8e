"""Zarr and N5 arrays and multiscale groups, alone or in a webKnossos dataset."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import tensorstore as ts

from pathfinder_engine.core.errors import SourceError
from pathfinder_engine.core.sources.attributes import Attributes, apply_attributes, get_multiscales
from pathfinder_engine.core.sources.locations import KeyValueStore
from pathfinder_engine.core.sources.stored import Scales, SourceArray, get_nm_per_unit

MAX_PARENT_DEPTH = 6
MAX_LEVEL_COUNT = 16
_METADATA_KEYS = {"zarr3": "zarr.json", "zarr": ".zarray", "n5": "attributes.json"}
_WEBKNOSSOS_KEY = "datasource-properties.json"


@dataclass(frozen=True)
class _Node:
    """An array, for which `driver` is tensorstore's, or a group, for which it is None."""

    store: KeyValueStore
    driver: str | None
    attributes: Attributes


def _read_node(store: KeyValueStore) -> _Node:
    if metadata := store.read_json("zarr.json"):
        attributes = {"dimension_names": metadata.get("dimension_names")} | metadata.get("attributes", {})
        return _Node(store, "zarr3" if metadata.get("node_type") == "array" else None, attributes)
    attributes = store.read_json(".zattrs")
    if store.read_json(".zarray"):
        return _Node(store, "zarr", attributes)
    attributes = attributes or store.read_json("attributes.json")
    return _Node(store, "n5" if "dimensions" in attributes else None, attributes)


def open_hierarchy(store: KeyValueStore) -> Scales:
    """Return the scales of the array or multiscale group in `store`, or {} if it holds neither."""
    node = _read_node(store)
    if node.driver:
        return {store.name: partial(_open_array, node)}
    if "painteraData" in node.attributes:
        return open_hierarchy(store.open_child("data"))
    if layers := store.read_json(_WEBKNOSSOS_KEY).get("dataLayers"):
        raise SourceError(
            f"it is a webKnossos dataset; name one of its layers: {', '.join(it['name'] for it in layers)}"
        )
    _find_webknossos_layer(store.open_parent())  # Refuses one level of a WKW layer by name.
    if layer := _find_webknossos_layer(store):
        paths = list(layer["mags"])
    elif multiscales := get_multiscales(node.attributes):
        paths = [level["path"] for level in multiscales[0]["datasets"]]
    else:
        paths = _find_level_names(store)
    return {path: partial(_open_level, store, path) for path in paths}


def _find_level_names(store: KeyValueStore) -> list[str]:
    """Return s0 up to the last level of a group that does not list them. Up to three of the finest may be absent."""
    count = 0
    for level in range(MAX_LEVEL_COUNT):
        if _read_node(store.open_child(f"s{level}")).driver:
            count = level + 1
        elif count or level == 3:
            break
    return [f"s{level}" for level in range(count)]


def _open_level(group: KeyValueStore, path: str) -> SourceArray | None:
    node = _read_node(group.open_child(path))
    if not node.driver and node.store.denial:
        raise node.store.denial
    return _open_array(node) if node.driver else None


def _open_array(node: _Node) -> SourceArray:
    assert node.driver
    store, metadata_key = node.store, _METADATA_KEYS[node.driver]
    if node.attributes.get("isLabelMultiset"):
        raise SourceError("it holds Paintera label multisets; export them with `paintera-convert to-scalar`")
    tensor = ts.open(
        {"driver": node.driver, "kvstore": store.kvstore.spec()}, read=True, context=store.context
    ).result()

    def read(slices: tuple[slice, ...]) -> np.ndarray:
        voxels = tensor[slices].read().result()
        store.require_key(metadata_key)
        return voxels

    array = SourceArray(tensor.shape, tensor.dtype.numpy_dtype, read, "xyz" if node.driver == "n5" else None)
    layer = _find_webknossos_layer(store.open_parent())
    if layer and store.name in layer["mags"]:
        return _apply_webknossos_layer(array, layer, layer["mags"][store.name])
    nodes = [node]
    while len(nodes) <= MAX_PARENT_DEPTH and not _is_root(nodes[-1]) and (parent := nodes[-1].store.open_parent()):
        nodes.append(_read_node(parent))
    return apply_attributes(
        array, [it.store.name for it in nodes], [it.attributes for it in nodes], node.driver == "n5"
    )


def _is_root(node: _Node) -> bool:
    return node.store.name.lower().endswith((".zarr", ".n5"))


def _find_webknossos_layer(store: KeyValueStore | None) -> Attributes | None:
    """Return the properties of the layer in `store`, with the dataset's `scale` and with `mags` by directory name."""
    dataset = store.open_parent() if store else None
    properties = dataset.read_json(_WEBKNOSSOS_KEY) if dataset else {}
    layer = next((it for it in properties.get("dataLayers", ()) if store and it["name"] == store.name), None)
    if layer is None:
        return None
    if layer.get("dataFormat", "wkw") == "wkw":
        raise SourceError("it is in webKnossos's WKW format; convert it to Zarr with `webknossos copy-dataset`")
    if layer.get("coordinateTransformations"):
        raise SourceError("its webKnossos layer has coordinateTransformations, which must be applied to it first")
    mags = {}
    for level in sorted(layer["mags"], key=lambda it: int(np.prod(it["mag"]))):
        factors = np.broadcast_to(level["mag"], 3).tolist()
        default_name = "-".join(map(str, factors if len(set(factors)) > 1 else factors[:1]))
        mags[(level.get("path") or default_name).rstrip("/").rpartition("/")[2]] = level | {"mag": factors}
    return dict(layer, scale=properties["scale"], mags=mags)


def _apply_webknossos_layer(array: SourceArray, layer: Attributes, level: Attributes) -> SourceArray:
    """Crop to the layer's bounding box: the array starts at the dataset's origin and is padded to whole shards."""
    scale = layer["scale"] if isinstance(layer["scale"], dict) else {"factor": layer["scale"]}
    size_nm = np.multiply(scale["factor"], level["mag"]) * get_nm_per_unit(scale.get("unit", "nm"))
    box, rank = layer["boundingBox"], len(array.shape)
    far_corner = np.add(box["topLeft"], [box["width"], box["height"], box["depth"]])
    stated_order = level.get("axisOrder") or layer.get("axisOrder")
    order = [stated_order[axis] for axis in "xyz"] if stated_order else list(range(rank - 3, rank))
    start, stop, sizes_nm, axes = np.zeros(rank, int), np.array(array.shape), np.ones(rank), np.full(rank, "c")
    start[order], sizes_nm[order], axes[order] = np.floor_divide(box["topLeft"], level["mag"]), size_nm, list("xyz")
    stop[order] = np.minimum(stop[order], np.ceil(far_corner / level["mag"]))

    def read(slices: tuple[slice, ...]) -> np.ndarray:
        return array.read(tuple(slice(it.start + at, it.stop + at) for it, at in zip(slices, start, strict=True)))

    shape = tuple(np.maximum(stop - start, 0).tolist())
    return replace(array, shape=shape, read=read, axes="".join(axes), voxel_size_nm=sizes_nm, offset=start)
