"""Reads the mappings that funlib, webKnossos and Neuroglancer store as arrays or as JSON."""

import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from pathfinder_engine.core.errors import InputError, first_line
from pathfinder_engine.core.tabular.neuroglancer import find_layer, open_json

_FUNLIB_ARRAY = "fragment_segment_lut"
_WEBKNOSSOS_ARRAY = "segment_to_agglomerate"


def read_lookup_table(source: str) -> pa.Table | None:
    """Return a mapping or a list of edges with standard column names, or None if `source` has another format."""
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_equivalences(source)
    if suffix not in (".npz", ".h5", ".hdf5", ".hdf") and not (path / _WEBKNOSSOS_ARRAY).is_dir():
        return None
    path.stat()  # Reports a missing file as such.
    array_name = _FUNLIB_ARRAY if suffix == ".npz" else _WEBKNOSSOS_ARRAY
    try:
        supervoxel_ids, neuron_ids = _read_funlib(path) if suffix == ".npz" else _read_webknossos(path)
        return pa.table({"supervoxel_id": supervoxel_ids, "neuron_id": neuron_ids})
    except (OSError, EOFError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} has no readable mapping array {array_name}: {first_line(error)[:200]}.") from error


def _read_funlib(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as arrays:
        lookup_table = arrays[_FUNLIB_ARRAY]
    if lookup_table.ndim != 2 or len(lookup_table) != 2:
        raise ValueError(f"its shape is {lookup_table.shape}, expected (2, N)")
    return lookup_table[0], lookup_table[1]


def _read_webknossos(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The array is indexed by supervoxel ID. An agglomerate file is HDF5, or a directory of Zarr 3 arrays."""
    import h5py
    import tensorstore as ts

    if path.is_dir():
        kvstore = {"driver": "file", "path": str(path.resolve() / _WEBKNOSSOS_ARRAY)}
        neuron_ids = ts.open({"driver": "zarr3", "kvstore": kvstore}, read=True).result().read().result()
    else:
        with h5py.File(path, "r") as file:
            neuron_ids = file[_WEBKNOSSOS_ARRAY][:]
    return np.arange(len(neuron_ids), dtype=np.uint64), neuron_ids.astype(neuron_ids.dtype.newbyteorder("="))


def _read_equivalences(source: str) -> pa.Table:
    """Read groups of IDs: a layer's `equivalences`, a webKnossos mapping's `classes`, or a bare list of lists."""
    with open_json(source) as content:
        if isinstance(content, list):
            groups = content
        else:
            groups = content.get("classes") or find_layer(content, "equivalences", source)["equivalences"]
        if not all(isinstance(group, list) for group in groups):
            raise TypeError("expected lists of equivalent IDs")
        members = [str(member) for group in groups for member in group]
        # Groups may overlap, and 0 joins nothing, so these are edges to each group's first segment.
        first_members = [next((str(member) for member in group if str(member) != "0"), "0") for group in groups]
        group_indices = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        first_column = pa.array(first_members, pa.string()).take(group_indices)
        return pa.table({"equivalent_a": first_column, "equivalent_b": pa.array(members, pa.string())})
