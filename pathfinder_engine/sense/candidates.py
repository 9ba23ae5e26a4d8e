"""Where SENSE is asked, and which of the pairs that it reaches go on as candidates."""

import numpy as np
from scipy.spatial import KDTree

from pathfinder_engine.core.index import SegmentIndex
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.settings import CandidateSettings, ClassSettings, QuerySettings
from pathfinder_engine.core.table import Table, concatenate, rows_by_key, take
from pathfinder_engine.sense.model import SenseSpec

TOP_CLASSES = 3


def skeleton_places(morphology: Morphology, settings: QuerySettings) -> Table:
    """The `id` and `point_nm` of every tip and, if nodes are queried, of those in reach of a tip."""
    summary = morphology.summary
    tips, nodes = ({"id": summary[f"{name}_id"], "point_nm": summary[f"{name}_nm"]} for name in ("tip", "node"))
    if settings.places != "nodes":
        return tips
    near = np.ones(len(nodes["id"]), bool)
    if settings.tip_reach_nm:
        for supervoxel, rows in rows_by_key(nodes["id"]).items():
            near[rows] = (
                KDTree(morphology.tips_nm(supervoxel)).query(nodes["point_nm"][rows])[0] <= settings.tip_reach_nm
            )
    return concatenate([tips, take(nodes, near)])


def excluded_by_class(
    class_voxels: Table, voxels: np.ndarray, names: ClassSettings, settings: CandidateSettings
) -> np.ndarray:
    """Supervoxels to leave out. `class_voxels` has `id`, `class` and `voxels`; `voxels` is each row's supervoxel's."""
    excluded, roles, axons = [], names.numbers(*settings.excluded_roles), names.numbers("axon")
    for supervoxel, rows in rows_by_key(class_voxels["id"]).items():
        top = class_voxels["class"][rows[np.argsort(-class_voxels["voxels"][rows], kind="stable")[:TOP_CLASSES]]]
        is_large = voxels[rows[0]] >= (settings.axons_only_from_voxels or np.inf)
        if top[0] in roles or (is_large and not np.isin(top, axons).any()):
            excluded.append(supervoxel)
    return np.array(excluded, np.uint64)


def eligible(
    pairs: Table,
    spec: SenseSpec,
    index: SegmentIndex,
    voxel_volume_nm3: float,
    morphology: Morphology,
    settings: CandidateSettings,
) -> np.ndarray:
    """The pairs of one checkpoint that pass the filters on size, cable and tips."""
    passes = np.ones(len(pairs["a"]), bool)
    for side in "ab":
        voxels = index.voxels[index.rows(pairs[side])] * voxel_volume_nm3 / np.prod(spec.voxel_size_nm)
        passes &= voxels >= settings.smallest_voxels
        passes &= morphology.cables_nm(pairs[side]) >= settings.shortest_cable_nm
    if settings.needs_tip_in_view:
        half_view_nm = np.multiply(spec.field_of_view, spec.voxel_size_nm) / 2
        for row in np.flatnonzero(passes):
            tips_nm = np.concatenate([morphology.tips_nm(int(pairs[side][row])) for side in "ab"])
            passes[row] = (np.abs(tips_nm - pairs["point_a_nm"][row]) <= half_view_nm).all(axis=1).any()
    return passes


def overlapping(pairs: Table, settings: CandidateSettings, likely_affinity: float) -> np.ndarray:
    enough = pairs["overlap"] >= settings.least_overlap
    if settings.from_both_sides:
        return np.asarray(enough.all(axis=1))
    # Two crumbs, neither of which was queried, go by their contact.
    return np.asarray(enough.any(axis=1) | ((pairs["affinity"] >= likely_affinity) & np.isnan(pairs["overlap"]).all(1)))
