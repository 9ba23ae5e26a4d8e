"""The search as a whole. It is handed the scoring, and asks about each distinct subgraph once."""

import itertools
from collections.abc import Callable

import numpy as np

from pathfinder_engine.core.settings import SearchSettings
from pathfinder_engine.core.table import Table
from pathfinder_engine.search.problems import Edge, Problem, Subgraph, connected_subgraphs, local_problems
from pathfinder_engine.search.solver import reconcile

# Given rows of segments, padded with 0, and a centre for each, how plausible each row's union is there.
Scoring = Callable[[np.ndarray, np.ndarray], np.ndarray]


def edges_to_remove(edges: Table, score: Scoring, settings: SearchSettings) -> np.ndarray:
    """True for each edge that some problem's reconciled solution removes. Edges have `a < b`."""
    pairs = list(zip(edges["a"].tolist(), edges["b"].tolist(), strict=True))
    problems = local_problems(edges, settings)

    def subgraphs_of(problem: Problem) -> set[Subgraph]:
        return connected_subgraphs(problem.edges, settings.order, settings.most_subgraphs)

    distinct = sorted(map(sorted, {subgraph for problem in problems for subgraph in subgraphs_of(problem)}))
    if not distinct:
        return np.zeros(len(pairs), bool)
    unions = np.array([members + [0] * (settings.order - len(members)) for members in distinct], np.uint64)
    point_of = dict(zip(pairs, edges["point_nm"], strict=True))
    scores = score(unions, np.array([_centre_nm(members, point_of) for members in distinct]))
    invalid = {frozenset(distinct[row]) for row in np.flatnonzero(scores < settings.invalid_below)}
    invalid_in = {problem: own for problem in problems if (own := subgraphs_of(problem) & invalid)}
    removed = set[Edge]().union(*reconcile(invalid_in).values())
    return np.array([pair in removed for pair in pairs])


def _centre_nm(members: list[int], point_of: dict[Edge, np.ndarray]) -> np.ndarray:
    """The most central of a subgraph's own meeting points, so that its score depends on no grid point."""
    points_nm = np.array([point_of[pair] for pair in itertools.combinations(members, 2) if pair in point_of])
    return np.asarray(points_nm[np.square(points_nm - points_nm.mean(axis=0)).sum(axis=1).argmin()])
