"""Finds the columns that hold a point, and parses them into z,y,x coordinates."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.tabular.input_table import InputTable, match_cells, match_name
from pathfinder_engine.core.tabular.values import parse_numbers

MAX_COORDINATE = 2**31

# Each entry is the roles whose points are averaged. The first entry that a table has is used.
SOMA_ROLES = (("soma",), ("nucleus",), ("",), ("center",), ("1", "2"), ("1",))
SYNAPSE_ROLES = (("center",), ("synapse",), ("",), ("pre", "post"), ("pre",), ("post",), ("1", "2"), ("1",))
SEED_ROLES = (("seed",), ("",), ("center",), ("soma",), ("nucleus",), ("1",))

_ROLE = "ctr|center|centre|centroid|soma|nucleus|synapse|syn|seed|pre|post"
_ROLE_ALIASES = {"ctr": "center", "centre": "center", "centroid": "center", "syn": "synapse"}
_POINT = "(?:pt|point|position|pos|voxel|location|loc|coordinates?|coords?|xyz)"
_UNITS_NM = {"nm": 1.0, "um": 1e3, "μm": 1e3}
_UNIT = "(?P<unit>nm|um|μm|vx|vox|voxels?|px|pixels?)?"
_COLUMN_PATTERNS = (
    rf"(?P<role>{_ROLE})?{_POINT}*(?P<axis>[xyz]){_POINT}?{_UNIT}",  # ctr_pt_position_x, X (nm)
    rf"(?P<axis>[xyz])(?P<role>{_ROLE}){_UNIT}",  # neuPrint's x_pre
    rf"(?P<role>{_ROLE})?{_POINT}+{_UNIT}",  # pt_position, somaLocation
    "coordinate(?P<role>[12])",  # Neuroglancer's annotation export
)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SEPARATOR = r"\s*[,;\s]\s*"
# Such as [1 2 3], (1, 2, 3), c(1, 2, 3) and {x:1, y:2, z:3}.
_VECTOR = (
    r"^(?:c|array)?[\[({\s]*"
    + _SEPARATOR.join(rf"(?:{axis}:\s*)?(?P<{axis}>{_NUMBER})" for axis in "xyz")
    + r"[\])}\s]*$"
)
_NOT_A_COORDINATE = "is not a coordinate."


@dataclass(frozen=True)
class PointColumns:
    """Points whose mean is a row's point. Each is three columns in z,y,x order, or one column of x,y,z vectors."""

    groups: list[list[str]]
    unit_nm: Float3 | None  # As the column names state it.

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in group]


def find_point_columns(header: list[str], source: str, roles: tuple[tuple[str, ...], ...]) -> PointColumns | None:
    """Return the columns of the first entry of `roles` that `header` has."""
    columns: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in header:
        if match := next(filter(None, (match_name(pattern, name) for pattern in _COLUMN_PATTERNS)), None):
            role, axis, unit = (match.groupdict().get(key) or "" for key in ("role", "axis", "unit"))
            columns[_ROLE_ALIASES.get(role, role), unit if unit in _UNITS_NM else ""][axis].append(name)
    for required_roles in roles:
        for unit in ("", *_UNITS_NM):
            groups = [_select_group(columns[role, unit], source) for role in required_roles]
            if all(groups):
                return PointColumns(groups, float3([_UNITS_NM[unit]] * 3) if unit else None)
    return None


def _select_group(names_by_axis: dict[str, list[str]], source: str) -> list[str]:
    axes = ("z", "y", "x") if all(names_by_axis[axis] for axis in "zyx") else ("",)
    names = [name for axis in axes for name in names_by_axis[axis]]
    if len(names) > len(axes):
        raise InputError(f"{source} has several sets of coordinates ({', '.join(names)}); keep the one that is meant.")
    return names


def parse_points(table: InputTable, columns: PointColumns) -> np.ndarray:
    """Return (row, 3) z,y,x coordinates in the table's unit, with NaN for rows that have no point."""
    totals, counts = np.zeros((len(table), 3)), np.zeros((len(table), 1))
    for names in columns.groups:
        if len(names) == 1:
            points = _parse_vectors(table, names[0])
        else:
            points = np.stack([parse_numbers(table, name, _NOT_A_COORDINATE) for name in names], axis=1)
        is_present = ~np.isnan(points).all(axis=1, keepdims=True)
        is_invalid = is_present & ~(np.abs(points) < MAX_COORDINATE)
        for axis, name in enumerate((names * 3)[:3]):
            table.check_cells(name, is_invalid[:, axis], _NOT_A_COORDINATE)
        np.add(totals, points, out=totals, where=is_present)
        counts += is_present
    return np.asarray(totals / np.where(counts > 0, counts, np.nan))


def _parse_vectors(table: InputTable, name: str) -> np.ndarray:
    column, message = table.columns[name], "is not three coordinates x, y and z."
    is_present = np.asarray(column.is_valid())
    if re.match(r"(large_|fixed_size_)?list<\w+: (u?int|float|double)", str(column.type)):
        table.check_cells(name, is_present & (np.asarray(pc.list_value_length(column).fill_null(0)) != 3), message)
        points = np.full((len(table), 3), np.nan)
        points[is_present] = np.asarray(pc.list_flatten(column).cast(pa.float64(), safe=False)).reshape(-1, 3)[:, ::-1]
        return points
    text = table.get_text(name)
    fields = pc.extract_regex(text, _VECTOR)
    is_missing = ~is_present | match_cells(text, r"(?i)(?:[\[\](),\s]|nan|<?na>?|none)*")
    table.check_cells(name, ~is_missing & np.asarray(fields.is_null()), message)
    return np.stack([np.asarray(pc.struct_field(fields, axis).cast(pa.float64())) for axis in "zyx"], axis=1)
