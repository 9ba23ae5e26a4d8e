"""Candidates across gaps that are too long for SENSE: ends of automatic neurons that point at each other."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.table import Table, best_rows, concatenate, group_pairs, take

WIDEST_GAP_NM = 800.0
BEHIND_NM = 900.0  # An end's direction comes from its neuron's nodes this near.
LEAST_SHARPNESS = 0.7  # The length of the mean direction from those nodes. It is 1 at the end of a straight tube.
TIPS_AT_ONCE, PAIRS_AT_ONCE = 1000, 20_000  # All at once would be the peak of a precompute's memory.
# The log-odds that two ends are one neurite, fitted on real supervoxels of mouse cortex.
BIAS, PER_COSINE, PER_UM = -5.2, 1.7, -1.4


def loose_end_pairs(morphology: Morphology, neurons: SegmentGraph, known: Table, least_probability: float) -> Table:
    """The likeliest for each two neurons that no `known` pair links: `a`, `b`, their points and the `probability`."""
    ends = _ends(morphology, neurons)
    near = KDTree(ends["point_nm"]).query_pairs(WIDEST_GAP_NM, output_type="ndarray")
    scored = (_scored(ends, *part.T) for part in np.array_split(near, 1 + len(near) // PAIRS_AT_ONCE))
    found = concatenate(take(it, it["probability"] >= least_probability) for it in scored)
    first, second = (np.r_[neurons.neurons_of(found[side]), neurons.neurons_of(known[side])] for side in "ab")
    own, linked = np.split(group_pairs(*np.sort([first, second], axis=0))[2], [len(found["a"])])
    best = best_rows(own, found["probability"])
    return take(found, best[~np.isin(own[best], linked) & (first != second)[best]])


def _scored(ends: Table, first: np.ndarray, second: np.ndarray) -> Table:
    turned = ends["id"][first] > ends["id"][second]
    a, b = take(ends, np.where(turned, second, first)), take(ends, np.where(turned, first, second))
    across_nm = b["point_nm"] - a["point_nm"]
    gaps_nm = np.linalg.norm(across_nm, axis=1)
    cosines = ((a["direction"] - b["direction"]) * across_nm).sum(axis=1) / (gaps_nm + 1)
    found = {"a": a["id"], "b": b["id"], "point_a_nm": a["point_nm"], "point_b_nm": b["point_nm"], "aim": cosines / 2}
    return found | {"probability": expit(BIAS + PER_COSINE * cosines + PER_UM * gaps_nm / 1000)}


def _ends(morphology: Morphology, neurons: SegmentGraph) -> Table:
    """The tips that have all the nearby part of their neuron behind them."""
    summary = morphology.summary
    owners, node_owners = (neurons.neurons_of(summary[f"{kind}_id"]) for kind in ("tip", "node"))
    # A fourth axis sets the neurons far apart, so that only pairs within one are ever listed.
    places = np.unique(np.r_[owners, node_owners], return_inverse=True)[1] * 2 * BEHIND_NM
    tips, nodes = np.split(np.c_[np.r_[summary["tip_nm"], summary["node_nm"]], places], [len(owners)])
    tree, parts = KDTree(nodes), np.array_split(tips, 1 + len(tips) // TIPS_AT_ONCE)
    directions = np.concatenate([_mean_directions(part, tree) for part in parts])
    ends = {"id": summary["tip_id"], "point_nm": summary["tip_nm"], "direction": directions}
    return take(ends, np.linalg.norm(directions, axis=1) >= LEAST_SHARPNESS)


def _mean_directions(tips: np.ndarray, nodes: KDTree) -> np.ndarray:
    near = KDTree(tips).sparse_distance_matrix(nodes, BEHIND_NM, output_type="ndarray")
    behind_nm = tips[near["i"], :3] - nodes.data[near["j"], :3]
    sums_nm = np.stack([np.bincount(near["i"], along, len(tips)) for along in behind_nm.T], axis=1)
    return np.asarray(sums_nm / (np.bincount(near["i"], near["v"], len(tips))[:, None] + 1))
