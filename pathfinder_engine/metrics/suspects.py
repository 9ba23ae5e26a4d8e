"""How well split suspects point at the errors that a reference shows."""

from collections import Counter

import numpy as np

from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.table import best_rows, group_pairs, take
from pathfinder_engine.metrics.mergers import NEAR_NM
from pathfinder_engine.metrics.reference import Comparison
from pathfinder_engine.metrics.scores import SPLIT_NODES, node_overlaps


def suspect_scores(
    comparison: Comparison, graph: SegmentGraph, suspects: list[Proposal]
) -> dict[str, dict[str, float]]:
    """By kind: how many are `listed`, how many are `real`, how many of those point `at_the_cut`, and `splits_found`.

    A piece is a segment's share of a reference neuron, from 5 nodes up. Every piece but a neuron's largest is one
    true split, found if its segment is listed. A suspect is real if its main neuron has a piece in another segment.
    """
    skeletons, segments = comparison.truth.skeletons, graph.neurons_of(comparison.node_supervoxels)
    overlaps = node_overlaps(skeletons, segments)
    pieces = take(overlaps, overlaps["nodes"] >= SPLIT_NODES)
    split_off = Counter(np.delete(pieces["segment"], best_rows(pieces["neuron"], pieces["nodes"])).tolist())
    segment, neuron, pair = group_pairs(
        graph.neurons_of(comparison.overlaps["supervoxel"]), comparison.overlaps["neuron"]
    )
    main = best_rows(segment, np.bincount(pair, comparison.overlaps["voxels"]))
    main_neuron = dict(zip(segment[main].tolist(), neuron[main], strict=True))
    cuts = skeletons.edges[segments[skeletons.edges[:, 0]] != segments[skeletons.edges[:, 1]]].ravel()

    scores = {kind.value: Counter[str]() for kind in (Kind.ORPHAN, Kind.SINGLE_FACE, Kind.MULTI_FACE)}
    for suspect in suspects:
        own = graph.neuron_of(suspect.supervoxels[0])
        others = (pieces["neuron"] == main_neuron.get(own, 0)) & (pieces["segment"] != np.uint64(own))
        own_cuts_nm = skeletons.nodes_nm[cuts[segments[cuts] == np.uint64(own)]]
        at_the_cut = others.any() and (np.linalg.norm(own_cuts_nm - suspect.points_nm[0], axis=1) <= NEAR_NM).any()
        scores[suspect.kind].update(listed=1, real=int(others.any()), at_the_cut=int(at_the_cut), found=split_off[own])
    return {
        kind: {name: counts[name] for name in ("listed", "real", "at_the_cut")}
        | {"splits_found": counts["found"] / max(split_off.total(), 1)}
        for kind, counts in scores.items()
    }
