"""Turns connected runs of implausible skeleton nodes into merger flags."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pathfinder_engine.core.geometry import float3
from pathfinder_engine.core.morphology import NODE_SPACING_NM
from pathfinder_engine.core.proposal import Evidence, Kind, Proposal
from pathfinder_engine.core.settings import MergerSettings
from pathfinder_engine.core.table import Table, rows_by_key, take


def flag_mergers(nodes: Table, settings: MergerSettings, source: str) -> list[Proposal]:
    """`nodes` has `id`, `point_nm`, `plausibility` and `deviation`."""
    is_flagged = (nodes["plausibility"] < settings.flag_below) & (nodes["deviation"] < settings.deviation_below)
    flagged, flags = take(nodes, is_flagged), []
    for supervoxel, rows in rows_by_key(flagged["id"]).items():
        tree = KDTree(flagged["point_nm"][rows])
        _, run_of = connected_components(tree.sparse_distance_matrix(tree, 2 * NODE_SPACING_NM), directed=False)
        for members in rows_by_key(run_of).values():
            if len(members) >= settings.fewest_nodes:
                run = take(flagged, rows[members])
                score = 1 - float(run["plausibility"].mean())
                evidence: Evidence = {"shape": 1 - score, "flagged_nodes": len(members)}
                place = (float3(_middle_node_nm(run)),)
                flags.append(Proposal(Kind.MERGER, (supervoxel,), place, score, source, evidence, score * len(members)))
    return flags


def _middle_node_nm(run: Table) -> np.ndarray:
    """Every node that has the junction in view is flagged, so it lies amid the surest ones."""
    middle_nm = np.average(run["point_nm"], axis=0, weights=-np.log(run["plausibility"] * 0.99 + 1e-4))
    return np.asarray(run["point_nm"][np.linalg.norm(run["point_nm"] - middle_nm, axis=1).argmin()])
