"""Solves each local problem greedily, then reconciles the solutions. A solution is a set of edges to remove."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set

from pathfinder_engine.search.problems import Edge, Problem, Subgraph

Solution = frozenset[Edge]


def solve(edges: Iterable[Edge], invalid: Set[Subgraph]) -> Solution:
    """Restore the edges in order, leaving out each that would bring an invalid subgraph into one component."""
    return _restore(edges, invalid)[0]


def _restore(edges: Iterable[Edge], invalid: Set[Subgraph]) -> tuple[Solution, int]:
    """The edges left out, and how many joins the others made."""
    group_of: dict[int, frozenset[int]] = {}
    refused, joins = set(), 0
    for a, b in edges:
        if b not in (own := group_of.get(a, frozenset((a,)))):
            joined = own | group_of.get(b, {b})
            if any(subgraph <= joined for subgraph in invalid):
                refused.add((a, b))
            else:
                group_of.update(dict.fromkeys(joined, joined))
                joins += 1
    return frozenset(refused), joins


def reconcile(invalid_in: dict[Problem, set[Subgraph]]) -> dict[Problem, Solution]:
    """Give each problem the applicable solution that applies at the most grid points.

    Problems that share an invalid subgraph offer each other their solutions. One applies if it removes only that
    problem's edges, leaves none of its invalid subgraphs, and splits it no more than its own solution does.
    """
    own = {problem: _restore(problem.edges, invalid) for problem, invalid in invalid_in.items()}
    offered: dict[Subgraph, set[Solution]] = defaultdict(set)
    for problem, invalid in invalid_in.items():
        for subgraph in invalid:
            offered[subgraph].add(own[problem][0])

    def applies(solution: Solution, problem: Problem) -> bool:
        if not solution.issubset(problem.edges):
            return False
        refused, joins = _restore((edge for edge in problem.edges if edge not in solution), invalid_in[problem])
        return not refused and joins >= own[problem][1]

    applicable, frequency = {}, Counter[Solution]()
    for problem, invalid in invalid_in.items():
        offers = {solution for subgraph in invalid for solution in offered[subgraph]}
        applicable[problem] = sorted((solution for solution in offers if applies(solution, problem)), key=sorted)
        frequency.update(dict.fromkeys(applicable[problem], problem.points))
    return {
        problem: max(solutions, key=lambda solution: (frequency[solution], solution == own[problem][0]))
        for problem, solutions in applicable.items()
    }
