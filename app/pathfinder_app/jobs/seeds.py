"""Where traces start: IDs, points, and files that list them."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from pathfinder_app.review.cut_tree import CutTree
from pathfinder_engine.core.cuts import CHILD_IDS
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError, NotFoundError
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.tabular.delimited import read_text_blocks
from pathfinder_engine.core.tabular.formats import is_delimited, read_table
from pathfinder_engine.core.tabular.id_columns import (
    NEURON_COLUMN,
    SEGMENT_COLUMN,
    SUPERVOXEL_COLUMN,
    find_column,
    find_columns,
    find_id_column,
)
from pathfinder_engine.core.tabular.input_table import InputTable, clean_text, match_name
from pathfinder_engine.core.tabular.points import SEED_ROLES, find_point_columns, parse_points
from pathfinder_engine.core.tabular.values import parse_ids
from pathfinder_engine.core.tabular.verdicts import select_valid_rows
from probe_em.tree import Seed

MOST_SEEDS = 100_000
_NUMBER = re.compile(r"[-+]?\d[\d.]*(e[-+]?\d+)?", re.IGNORECASE)


def seed_from(dataset: Dataset, supervoxel: int | None, point_xyz: Float3 | None, one_tip: bool = False) -> Seed:
    """Without a supervoxel, the one at the point is traced."""
    point_nm = point_xyz and float3(dataset.grid.corner_nm(point_xyz[::-1]))
    if supervoxel is None:
        if point_nm is None:
            raise InputError("A trace needs a seed or a point_xyz.")
        supervoxel = dataset.supervoxel_at(point_nm)
    dataset.index.row(supervoxel)
    if one_tip and point_nm is None:
        raise InputError("Tracing from one tip needs a point near that tip.")
    return Seed(supervoxel, point_nm, one_tip)


def read_seeds(
    source: str,
    dataset: Dataset,
    one_tip: bool,
    cuts: CutTree | None = None,
    report: Callable[[str], object] | None = None,
) -> list[Seed]:
    """Read a table with a column of IDs, a point, or both. One ID or one point to a line needs no header.

    `cuts` resolves an ID that has been cut since. Rows that name nothing in `dataset` are skipped and passed to
    `report` as one message; it is an error if no row is left.
    """
    if (table := read_table(source, partial(_select_columns, source))) is None:
        table = _read_headerless(source)
    if len(table) > MOST_SEEDS:
        raise InputError(f"{source} lists {len(table):,} seeds, and one command traces at most {MOST_SEEDS:,}.")
    if not len(table := select_valid_rows(table)):
        raise InputError(f"{source} lists no seed; it needs IDs, or the columns x, y and z.")
    ids, points_xyz = _parse_seeds(table, dataset, cuts)
    seeds, errors = [], []
    for row, (supervoxel, point) in enumerate(zip(ids.tolist(), points_xyz, strict=True)):
        point_xyz = None if np.isnan(point[0]) else float3(point)
        if cuts and supervoxel:
            supervoxel = cuts.today(supervoxel, point_xyz and float3(dataset.grid.corner_nm(point_xyz[::-1])))
        try:
            if not supervoxel and not point_xyz:
                raise NotFoundError("The row has neither an ID nor a point.")
            seeds.append(seed_from(dataset, supervoxel or None, point_xyz, one_tip))
        except NotFoundError as error:
            errors.append(table.create_error(row, str(error)))
        except InputError as error:
            raise table.create_error(row, str(error)) from error
    if not seeds:
        raise errors[0]
    if errors and report:
        report(f"Skipped {len(errors):,} of {len(table):,} seeds. {errors[0]}")
    return seeds


def _find_id_columns(header: list[str], source: str) -> list[str]:
    """Return the columns that may name the seeds, best first. A flat segmentation's segments have neurons' IDs."""
    if "coordinate_1" in header:  # Neuroglancer's Segment IDs are lists of linked segments.
        return []
    name = find_column(header, source, SUPERVOXEL_COLUMN)
    name = name or find_id_column(header, source, f"{SEGMENT_COLUMN}|seeds?(id)?")
    neuron_columns = find_columns(header, f"(?!root$){NEURON_COLUMN}")  # A bare root may be a skeleton's root node.
    return neuron_columns if name is None or (name == "id" and neuron_columns) else [name, *neuron_columns]


def _select_columns(source: str, header: list[str]) -> list[str]:
    point_columns = find_point_columns(header, source, SEED_ROLES)
    names = [*_find_id_columns(header, source), *(point_columns.names if point_columns else [])]
    return [*names, "valid"] if names and "valid" in header else names


def _parse_id_column(table: InputTable, dataset: Dataset, cuts: CutTree | None) -> tuple[str, np.ndarray]:
    """Return the name and the IDs of the best column. CAVE's root IDs are used if no supervoxel ID matches."""
    names = _find_id_columns(table.header, table.source)
    if not names:
        return "", np.zeros(len(table), np.uint64)
    ids = parse_ids(table, names[0])
    if names[:2] == ["pt_supervoxel_id", "pt_root_id"]:
        known_ids = np.r_[dataset.index.ids, np.array(list(cuts.standing) if cuts else [], np.uint64)]
        if not np.isin(ids, known_ids).any() and np.isin(root_ids := parse_ids(table, names[1]), known_ids).any():
            return names[1], root_ids
    return names[0], ids


def _parse_seeds(table: InputTable, dataset: Dataset, cuts: CutTree | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's ID, or 0, and its x,y,z point in voxels, or NaN."""
    id_column, ids = _parse_id_column(table, dataset, cuts)
    if (columns := find_point_columns(table.header, table.source, SEED_ROLES)) is None:
        return ids, np.full((len(table), 3), np.nan)
    points = parse_points(table, columns)
    if unit_nm := columns.unit_nm or table.unit_nm:
        points = points * unit_nm / dataset.grid.voxel_size_nm
    has_point, ids_at_points = ~np.isnan(points[:, 0]), np.zeros(len(table), np.uint64)
    voxels = dataset.grid.voxel_at(dataset.grid.corner_nm(points[has_point]))
    ids_at_points[has_point] = dataset.segmentation[0].values_at(voxels)
    is_current = np.isin(ids, dataset.index.ids)
    disagrees = is_current & (ids_at_points != ids)
    # These IDs may belong to another numbering, in which case a match with a supervoxel is a coincidence.
    is_foreign = id_column == "id" or (id_column != "neuron_id" and match_name(NEURON_COLUMN, id_column) is not None)
    for row in np.flatnonzero(is_foreign & disagrees & (ids_at_points != 0))[:1]:
        raise table.create_error(
            row,
            f"The point lies in supervoxel {ids_at_points[row]}, but column {id_column} says {ids[row]}; "
            "rename that column to supervoxel_id if it names supervoxels, and otherwise remove it.",
        )
    if id_column == "pt_supervoxel_id":  # CAVE looks this ID up at the point, so such a point is in another unit.
        points[disagrees] = np.nan
    # An exported table may also name the child of a cut that only its own project has.
    uses_point = ~is_current & (ids_at_points != 0) & (is_foreign | (ids >= CHILD_IDS.start))
    return np.where(uses_point, ids_at_points, ids), points[:, ::-1]


def _read_headerless(source: str) -> InputTable:
    """Read IDs in one row or one column, or x,y,z points, below an optional title."""
    lines = "".join(read_text_blocks(source)).split("\n") if is_delimited(source) else []
    # A quoted "1,202" is one number.
    cell_pattern = re.compile(r"(?<=\")\d{1,3}(?:,\d{3})+(?=\")|[^\s,;|\"'=()\[\]]+")
    rows = [(number, cells) for number, line in enumerate(lines, 1) if (cells := cell_pattern.findall(line))]
    is_numeric = (all(_NUMBER.fullmatch(cell.replace(",", "")) for cell in cells) for _, cells in rows)
    title_count = next((index for index, is_data in enumerate(is_numeric) if is_data), len(rows))
    rows = rows[title_count:]
    widths = {len(cells) for _, cells in rows}
    if widths <= {1} or (len(rows) == 1 and widths != {3}):
        header, rows = ["seed"], [(number, [cell]) for number, cells in rows for cell in cells]
    elif widths == {3} and len(rows) > 1 and not title_count:
        header = ["x", "y", "z"]
    else:
        raise InputError(
            f"{source} could hold IDs or points; give it a header that names the column id, or x, y and z."
        )
    columns = [clean_text(pa.array([cells[index] for _, cells in rows], pa.string())) for index in range(len(header))]
    return InputTable(source, header, pa.table(columns, names=header), np.array([number for number, _ in rows]), ",")
