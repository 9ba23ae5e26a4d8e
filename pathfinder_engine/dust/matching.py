"""Finds the segments that end at an artefact, above and below it, and pairs them one to one."""

import cc3d
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import components
from pathfinder_engine.core.table import Table, best_rows, concatenate, connected_groups, group_pairs, rows_by_key, take

SMALLEST_PROFILE_VOXELS = 4


def loose_ends(labels: np.ndarray, artefacts: np.ndarray, box: Box, grid: Grid, clearance_nm: float) -> Table:
    """One row for each local part of a segment that meets an artefact and goes on from it on one side only.

    `point_nm` is the middle of its profile next to the artefact, `above` says which side that is (the lower sections
    are above), and `middle_nm` is the artefact's own middle in z.
    """
    none = np.zeros(0, int)
    ends = [_ends(labels, none, np.zeros((0, 3), int), True, 0.0)]
    clearance = grid.voxels_spanning(clearance_nm)[0]
    patches = cc3d.connected_components(artefacts, connectivity=6)
    for patch, (sections, *_) in enumerate(cc3d.statistics(patches)["bounding_boxes"][1:], 1):
        first, stop = sections.start - clearance, sections.stop + clearance
        if first < 0 or stop > len(labels):
            continue
        footprint, local = (patches[sections] == patch).any(axis=0), components(labels[first:stop])
        reaches_top, reaches_bottom = np.unique(local[0]), np.unique(local[-1])
        for above, section in ((True, sections.start - 1), (False, sections.stop)):
            own = np.setdiff1d(*((reaches_top, reaches_bottom) if above else (reaches_bottom, reaches_top)))
            profiles = np.where(footprint & np.isin(local[section - first], own), local[section - first], 0)
            voxels = np.insert(np.argwhere(profiles), 0, section, axis=1)
            ends.append(_ends(labels, profiles[profiles > 0], voxels, above, (sections.start + sections.stop) / 2))
    table = concatenate(ends)
    return {
        "id": table["id"],
        "above": table["above"],
        "point_nm": grid.centre_nm(table["voxel"] + box.start),
        "middle_nm": (table["middle"] + box.start[0]) * grid.voxel_size_nm[0],
    }


def _ends(labels: np.ndarray, parts: np.ndarray, voxels: np.ndarray, above: bool, middle: float) -> Table:
    sizable = [voxels[rows] for rows in rows_by_key(parts).values() if len(rows) >= SMALLEST_PROFILE_VOXELS]
    middles = [own[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()] for own in sizable]
    chosen = np.array(middles, np.int64).reshape(-1, 3)
    count = len(chosen)
    return {
        "id": labels[tuple(chosen.T)],
        "voxel": chosen,
        "above": np.full(count, above),
        "middle": np.full(count, middle),
    }


def facing_pairs(ends: Table, reach_nm: float) -> Table:
    """Each end above with each end below that is within reach of it. `upper` and `lower` are rows of `ends`."""
    above, below = np.flatnonzero(ends["above"]), np.flatnonzero(~ends["above"])
    places_nm = np.column_stack([ends["middle_nm"], ends["point_nm"][:, 1:]])
    near = KDTree(places_nm[above]).sparse_distance_matrix(KDTree(places_nm[below]), reach_nm, output_type="ndarray")
    pairs = {"upper": above[near["i"]], "lower": below[near["j"]]}
    upper, lower = (take(ends, rows) for rows in pairs.values())
    facing = (upper["id"] != lower["id"]) & (upper["point_nm"][:, 0] < lower["point_nm"][:, 0])
    nearest = best_rows(group_pairs(upper["id"][facing], lower["id"][facing])[2], -near["v"][facing])
    return take(take(pairs, facing), nearest)


def assign(pairs: Table, scores: np.ndarray, least_score: float) -> np.ndarray:
    """Which pairs the matching of greatest total score holds, among those that score well enough."""
    ends, group = connected_groups(pairs["upper"], pairs["lower"])
    matched = np.zeros(len(scores), bool)
    for rows in rows_by_key(group[np.searchsorted(ends, pairs["upper"])]).values():
        upper, lower = (np.unique(pairs[side][rows], return_inverse=True)[1] for side in ("upper", "lower"))
        row_at = np.full((upper.max() + 1, lower.max() + 1), -1)
        row_at[upper, lower] = rows
        chosen = row_at[linear_sum_assignment(np.where(row_at >= 0, scores[row_at], 0), maximize=True)]
        matched[chosen[chosen >= 0]] = True
    return matched & (scores >= least_score)
