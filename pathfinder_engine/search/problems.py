"""Cuts the graph into local problems, and lists the subgraphs that each needs scored."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pathfinder_engine.core.settings import SearchSettings
from pathfinder_engine.core.table import Table

Edge = tuple[int, int]
Subgraph = frozenset[int]


@dataclass(frozen=True)
class Problem:
    """One connected component within a context that has an edge in its core."""

    edges: tuple[Edge, ...]  # By falling priority.
    points: int  # How many grid points pose it.


def neighbours_of(edges: Iterable[Edge]) -> dict[int, set[int]]:
    neighbours = defaultdict(set)
    for a, b in edges:
        neighbours[a].add(b)
        neighbours[b].add(a)
    return neighbours


def local_problems(edges: Table, settings: SearchSettings) -> list[Problem]:
    order = np.lexsort((edges["b"], edges["a"], -edges["priority"]))
    pairs = list(zip(edges["a"][order].tolist(), edges["b"][order].tolist(), strict=True))
    points_nm = edges["point_nm"][order]
    cores, core_of = np.unique(np.floor(points_nm / settings.core_nm), axis=0, return_inverse=True)
    tree, posed = KDTree(points_nm), Counter[tuple[Edge, ...]]()
    for number, core in enumerate(cores):
        rows = tree.query_ball_point(
            (core + 0.5) * settings.core_nm, settings.context_nm / 2, np.inf, return_sorted=True
        )
        neighbours = neighbours_of(pairs[row] for row in rows)
        starts = {pairs[row][0] for row in rows if core_of[row] == number}
        while starts:
            component = _reachable(min(starts), neighbours)
            starts -= component
            posed[tuple(pairs[row] for row in rows if pairs[row][0] in component)] += 1
    return [Problem(*entry) for entry in posed.items()]


def _reachable(start: int, neighbours: dict[int, set[int]]) -> set[int]:
    reached, frontier = {start}, {start}
    while frontier := set[int]().union(*(neighbours[segment] for segment in frontier)) - reached:
        reached |= frontier
    return reached


def connected_subgraphs(edges: Iterable[Edge], order: int, most: int) -> set[Subgraph]:
    """Every connected set of three to `order` segments, except for whole orders that would exceed `most` in all."""
    neighbours = neighbours_of(edges)
    smaller = {frozenset((a, b)) for a in neighbours for b in neighbours[a]}
    found: set[Subgraph] = set()
    for _ in range(order - 2):
        larger: set[Subgraph] = set()
        for subgraph in smaller:
            larger.update(subgraph | {extra} for member in subgraph for extra in neighbours[member] - subgraph)
            if len(found) + len(larger) > most:
                return found
        found, smaller = found | larger, larger
    return found
