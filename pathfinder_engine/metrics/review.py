"""A proofreader played from a reference, and how well a queue's candidates and probabilities match the truth."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.table import best_rows, group_pairs
from pathfinder_engine.metrics.reference import Comparison

CALIBRATION_BINS = 10


class Oracle:
    """Knows the reference neuron that holds most of each supervoxel."""

    def __init__(self, comparison: Comparison) -> None:
        self._neuron_of = comparison.main_neurons()

    def is_true(self, a: int, b: int) -> bool:
        return a in self._neuron_of and self._neuron_of[a] == self._neuron_of.get(b)

    def neurons(self) -> list[list[int]]:
        members = defaultdict(list)
        for supervoxel, neuron in self._neuron_of.items():
            members[neuron].append(supervoxel)
        return list(members.values())

    def graph(self) -> SegmentGraph:
        """Every true merge, and no cut."""
        return SegmentGraph(pair for members in self.neurons() for pair in itertools.pairwise(members))


def candidate_recall(comparison: Comparison, pairs: Iterable[tuple[int, ...]]) -> float:
    """Of the cable that every true merge would add to each neuron's longest supervoxel, what the true `pairs` add."""
    skeletons, oracle = comparison.truth.skeletons, Oracle(comparison)
    holders, neurons = (
        by_node[skeletons.edges.T.ravel()] for by_node in (comparison.node_supervoxels, skeletons.neurons)
    )
    main, edge_nm = (
        comparison.main_neurons(),
        np.linalg.norm(np.subtract(*skeletons.nodes_nm[skeletons.edges.T]), axis=1),
    )
    is_own = np.array([main.get(it, 0) for it in holders.tolist()], np.uint64) == neurons

    def longest_nm(graph: SegmentGraph) -> float:
        neuron, _, piece = group_pairs(neurons[is_own], graph.neurons_of(holders[is_own]))
        cables_nm = np.bincount(piece, np.tile(edge_nm, 2)[is_own])
        return float(cables_nm[best_rows(neuron, cables_nm)].sum())

    found = SegmentGraph((a, b) for a, b in pairs if oracle.is_true(a, b))
    base_nm, reached_nm, whole_nm = map(longest_nm, (SegmentGraph(), found, oracle.graph()))
    return (reached_nm - base_nm) / (whole_nm - base_nm) if whole_nm > base_nm else 1.0


def calibration_error(probabilities: np.ndarray, are_true: np.ndarray) -> float:
    """The gap between probability and truth in equally wide bins, averaged over the items."""
    bins = np.minimum((probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, probabilities - are_true)).sum() / len(bins))
