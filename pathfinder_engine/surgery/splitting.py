"""Splits a neuron between two colours of supervoxels, by the least probable set of merges that parts them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pathfinder_engine.core.graph import Pair
from pathfinder_engine.surgery.flow import minimum_cut


@dataclass(frozen=True)
class Division:
    sides: list[frozenset[int]]
    severed: list[int]  # The rows of the links that cross.
    recruited: list[int]  # The rows of the candidates that must become links, for each side to hold together.
    bridges: list[Pair]  # Seeds of one colour that nothing else connects.


def divide(
    members: Collection[int], pairs: Sequence[Pair], probabilities: np.ndarray, links: int, seeds: list[list[int]]
) -> Division:
    """The first `links` of the pairs hold the neuron together. The rest are candidates between its members."""
    ids = np.array(sorted(members), np.uint64)
    a, b = np.searchsorted(ids, np.array(pairs, np.uint64).reshape(-1, 2)).T
    fixed = np.full(len(ids), -1)
    for side, own in enumerate(seeds):
        fixed[np.searchsorted(ids, np.array(own, np.uint64))] = side
    side_of = minimum_cut(a, b, -np.log(1 - np.clip(probabilities, 0.01, 0.999)), fixed)
    crosses = side_of[a] != side_of[b]

    groups = DisjointSet(members)
    for row in np.flatnonzero(~crosses[:links]).tolist():
        groups.merge(*pairs[row])
    candidates = links + np.argsort(-probabilities[links:], kind="stable")
    recruited = [row for row in candidates[~crosses[candidates]].tolist() if groups.merge(*pairs[row])]
    bridges = [(own[0], other) for own in seeds for other in own[1:] if groups.merge(own[0], other)]
    sides = [frozenset(ids[side_of == side].tolist()) for side in (0, 1)]
    return Division(sides, np.flatnonzero(crosses[:links]).tolist(), recruited, bridges)
