"""The combinatorial search, against brute force on small graphs and against planted answers."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.search.problems import Problem, connected_subgraphs, local_problems
from pathfinder_engine.search.pruning import edges_to_remove
from pathfinder_engine.search.solver import reconcile, solve
from tests.support import BIG, changed

SEGMENTS = range(1, 8)
graphs = st.lists(st.sampled_from(list(itertools.combinations(SEGMENTS, 2))), min_size=3, max_size=9, unique=True)


def subsets(items, sizes):
    return (frozenset(chosen) for size in sizes for chosen in itertools.combinations(items, size))


def is_valid(edges, invalid):
    graph = SegmentGraph(edges)
    return not any(subgraph <= graph.members(min(subgraph)) for subgraph in invalid)


def count_components(edges):
    return len(set(map(SegmentGraph(edges).neuron_of, SEGMENTS)))


def draw_invalid(data, edges, most):
    possible = sorted(connected_subgraphs(edges, 4, 999), key=sorted)
    return data.draw(st.sets(st.sampled_from(possible), min_size=1, max_size=most)) if possible else set()


@given(graphs, st.integers(3, 5))
def test_the_subgraphs_are_exactly_the_connected_subsets(edges, order):
    def is_connected(members):
        return SegmentGraph(edge for edge in edges if members >= set(edge)).members(min(members)) == members

    assert connected_subgraphs(edges, order, 999) == set(filter(is_connected, subsets(SEGMENTS, range(3, order + 1))))


@given(graphs, st.data())
def test_the_greedy_solution_is_the_valid_one_that_keeps_the_highest_priorities(edges, data):
    invalid = draw_invalid(data, edges, 4)
    valid = (kept for kept in subsets(edges, range(len(edges) + 1)) if is_valid(kept, invalid))
    best = max(valid, key=lambda kept: [edge in kept for edge in edges])
    assert solve(edges, invalid) == set(edges) - best


@given(graphs, st.data())
def test_one_invalid_subgraph_costs_the_fewest_components_possible(edges, data):
    invalid = draw_invalid(data, edges, 1)
    fewest = min(count_components(kept) for kept in subsets(edges, range(len(edges) + 1)) if is_valid(kept, invalid))
    assert count_components(set(edges) - solve(edges, invalid)) == fewest


def test_a_hub_keeps_its_lower_orders():
    star = [(1, leaf) for leaf in range(2, 12)]
    assert [len(connected_subgraphs(star, 4, most)) for most in (165, 164, 44)] == [165, 45, 0]


def test_reconciliation_takes_the_cut_that_serves_every_point():
    """Alone, the first problem would cut 2-3 and the second 1-2, which splits one neuron twice."""
    narrow, wide = Problem(((1, 2), (2, 3)), 1), Problem(((2, 4), (2, 3), (1, 2)), 1)
    invalid_in = {narrow: {frozenset((1, 2, 3))}, wide: {frozenset((1, 2, 3)), frozenset((1, 2, 4))}}
    assert [solve(problem.edges, invalid) for problem, invalid in invalid_in.items()] == [{(2, 3)}, {(1, 2)}]
    assert list(reconcile(invalid_in).values()) == [{(1, 2)}, {(1, 2)}]


def chain(places_nm, priorities):
    ids = BIG + np.arange(len(places_nm) + 1, dtype=np.uint64)
    points_nm = np.array([(10.0, 20.0, x) for x in places_nm])
    return {"a": ids[:-1], "b": ids[1:], "point_nm": points_nm, "priority": np.array(priorities)}


def test_a_problem_holds_the_components_that_have_an_edge_in_its_core(config):
    settings = changed(config.search, core_nm=1000, context_nm=3000)
    problems = local_problems(chain([100, 1900, 2100, 9000], [0.6, 0.9, 0.7, 0.8]), settings)
    assert [[a - BIG for a, _ in problem.edges] for problem in problems] == [[1, 0], [1, 2, 0], [1, 2], [3]]


def test_a_crumb_between_two_neurons_goes_to_the_likelier_and_each_subgraph_is_scored_once(config):
    asked = []

    def score(unions, centres_nm):
        asked.extend(frozenset(union) - {0} for union in unions.tolist())
        return np.array([0.01 if {BIG + 1, BIG + 3} <= members else 0.9 for members in asked[-len(unions) :]])

    settings = changed(config.search, core_nm=300, context_nm=4000)
    for priorities, removed in (([0.9, 0.8, 0.7, 0.9], [2]), ([0.9, 0.7, 0.8, 0.9], [1])):
        asked.clear()
        edges = chain([0, 400, 800, 1200], priorities)
        assert np.flatnonzero(edges_to_remove(edges, score, settings)).tolist() == removed
        assert len(asked) == len(set(asked)) == 5
