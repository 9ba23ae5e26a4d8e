"""Chooses the reader for a table by its file name."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather, parquet

from pathfinder_engine.core.errors import InputError, first_line
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.tabular.delimited import read_delimited
from pathfinder_engine.core.tabular.input_table import ColumnSelector, InputTable, create_table, normalize_name
from pathfinder_engine.core.tabular.neuroglancer import read_annotations

_PARQUET_SUFFIXES = (".parquet", ".pq")


def is_delimited(source: str) -> bool:
    return Path(source).suffix.lower() not in (*_PARQUET_SUFFIXES, ".feather", ".arrow", ".npy", ".json")


def read_table(source: str, select_columns: ColumnSelector) -> InputTable | None:
    """Load the columns that `select_columns` names. Return None if the file has no header that it accepts."""
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if is_delimited(source):
        return read_delimited(source, select_columns)
    path.stat()  # Reports a missing file as such.
    if suffix == ".json":
        return create_table(source, read_annotations(source), select_columns)
    try:
        if suffix in _PARQUET_SUFFIXES:
            table = _read_parquet(path, select_columns)
        else:
            table = _read_structured_array(path) if suffix == ".npy" else feather.read_table(path)
        unit_nm = _get_unit_nm(table.schema)
    except (pa.ArrowException, OSError, EOFError, ValueError, TypeError) as error:
        raise InputError(f"{source} is not a readable {suffix} table: {first_line(error)}.") from error
    return create_table(source, table, select_columns, unit_nm)


def _read_parquet(path: Path, select_columns: ColumnSelector) -> pa.Table:
    """Read only the selected columns. The others keep their names and hold nulls, which take no memory."""
    dataset = parquet.ParquetDataset(path)
    names = dataset.schema.names
    selected = select_columns([normalize_name(name) for name in names])
    table = dataset.read([name for name in names if normalize_name(name) in selected])
    columns = [table[name] if name in table.column_names else pa.nulls(len(table)) for name in names]
    return pa.table(columns, names=names, metadata=dataset.schema.metadata)


def _read_structured_array(path: Path) -> pa.Table:
    array = np.load(path)
    if array.dtype.names is None:
        raise ValueError("the array has no named columns, so it could be either a mapping or a list of edges")
    return pa.table({name: array[name] for name in array.dtype.names})


def _get_unit_nm(schema: pa.Schema) -> Float3 | None:
    """Return the z,y,x resolution that caveclient records in `DataFrame.attrs`, which pandas saves as metadata."""
    attributes = json.loads((schema.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
    attributes = attributes or (schema.pandas_metadata or {}).get("attributes") or {}
    resolution_xyz = attributes.get("dataframe_resolution")
    return None if resolution_xyz is None else float3(resolution_xyz[::-1])
