"""Imports a table of soma or synapse points."""

import numpy as np

from pathfinder_app.names import Landmark
from pathfinder_app.project import Project
from pathfinder_app.storage.landmarks import save_landmarks
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.labels import nearest_voxel_where
from pathfinder_engine.core.tabular.formats import read_table
from pathfinder_engine.core.tabular.input_table import InputTable
from pathfinder_engine.core.tabular.points import (
    SOMA_ROLES,
    SYNAPSE_ROLES,
    PointColumns,
    find_point_columns,
    parse_points,
)
from pathfinder_engine.core.tabular.values import parse_ids
from pathfinder_engine.core.tabular.verdicts import select_valid_rows

# A soma's point may fall on an unlabelled nucleus or seam.
SOMA_SLACK_NM = 500.0
_CAVE_ID_COLUMN = "pt_supervoxel_id"
_ROLES = {Landmark.SOMAS: SOMA_ROLES, Landmark.SYNAPSES: SYNAPSE_ROLES}


def import_landmarks(project: Project, kind: Landmark, source: str, unit_nm: Float3 | None) -> str:
    """Replace the project's points of one `kind`, and return a summary.

    `unit_nm` is z,y,x. It defaults to the unit that the file states, and otherwise to the project's voxel.
    """
    dataset = project.dataset
    dataset.require_segmentation()
    all_rows, columns = _read_point_table(source, kind)
    table = select_valid_rows(all_rows)
    points, stated_unit_nm = parse_points(table, columns), columns.unit_nm or table.unit_nm
    is_present = ~np.isnan(points[:, 0])
    if not is_present.any():
        raise InputError(f"{source} lists no {kind}.")
    applied_unit_nm = unit_nm or stated_unit_nm or dataset.grid.voxel_size_nm
    unit_text = ",".join(f"{length_nm:g}" for length_nm in applied_unit_nm[::-1])
    voxels = dataset.grid.voxel_at(points[is_present] * applied_unit_nm)
    # The center of a voxel lies in the same child of a cut as the voxel does. Its corner may not.
    inside_nm = dataset.grid.centre_nm(voxels[dataset.box.contains(voxels)])
    if not len(inside_nm):
        raise InputError(f"No point of {source} lies inside the volume in units of {unit_text} nm; give --unit.")
    if unit_nm is None and not _match_cave_supervoxels(table.filter_rows(is_present), voxels, dataset):
        raise InputError(
            f"In units of {unit_text} nm, the points of {source} miss their {_CAVE_ID_COLUMN}; give --unit."
        )
    kept_nm = inside_nm
    if kind is Landmark.SOMAS:
        kept_nm = np.reshape([it for point_nm in inside_nm for it in _in_a_segment(dataset, point_nm)], (-1, 3))
        if not len(kept_nm):
            raise InputError(f"No point of {source} lies within {SOMA_SLACK_NM:g} nm of a segment; check --unit.")
    save_landmarks(project.database, kind, kept_nm)
    skipped_counts = {
        "marked as not valid": len(all_rows) - len(table),
        "without coordinates": int((~is_present).sum()),
        "outside the volume": len(voxels) - len(inside_nm),
        "far from any segment": len(inside_nm) - len(kept_nm),
    }
    messages = [f"Imported {len(kept_nm):,} {kind}."]
    messages += [f"The file gives their unit as {unit_text} nm."] if stated_unit_nm and not unit_nm else []
    return " ".join([*messages, *(f"Left out {count:,} {cause}." for cause, count in skipped_counts.items() if count)])


def _read_point_table(source: str, kind: Landmark) -> tuple[InputTable, PointColumns]:
    def select_columns(header: list[str]) -> list[str]:
        columns = find_point_columns(header, source, _ROLES[kind])
        return (
            [*columns.names, *(name for name in ("kind", "valid", _CAVE_ID_COLUMN) if name in header)]
            if columns
            else []
        )

    table = read_table(source, select_columns)
    if table is None or (columns := find_point_columns(table.header, source, _ROLES[kind])) is None:
        raise InputError(f"{source} needs a header with the columns x, y and z, or a position column of {kind}.")
    return _select_kind(table, kind), columns


def _match_cave_supervoxels(table: InputTable, voxels: np.ndarray, dataset: Dataset) -> bool:
    """Return False if a CAVE table names supervoxels of the project and most of their points lie elsewhere.

    A CSV file from CAVE does not state its unit, which is often finer than the segmentation's voxel.
    """
    if _CAVE_ID_COLUMN not in table.header:
        return True
    try:
        ids = parse_ids(table, _CAVE_ID_COLUMN)
    except InputError:  # Rounded IDs do not make the points wrong.
        return True
    is_known = np.isin(ids, dataset.index.ids)
    return not is_known.any() or (dataset.segmentation[0].values_at(voxels[is_known]) == ids[is_known]).mean() >= 0.5


def _select_kind(table: InputTable, kind: Landmark) -> InputTable:
    """Our points export holds somas and synapses, and our notes export holds neither."""
    if "kind" in table.header and table.match_rows("kind", "somas?|synapses?|note|status").any():
        return table.filter_rows(table.match_rows("kind", f"{kind}?"))
    return table


def _in_a_segment(dataset: Dataset, point_nm: np.ndarray) -> list[np.ndarray]:
    """The point, or else the nearest labelled voxel, if there is one."""
    grid, labels = dataset.grid, dataset.segmentation[0]
    if labels.values_at(grid.voxel_at(point_nm)[None]).any():
        return [point_nm]
    voxel = nearest_voxel_where(labels, lambda ids: ids != 0, point_nm, SOMA_SLACK_NM)
    return [] if voxel is None else [grid.centre_nm(voxel)]
