import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import DisjointSet

from pathfinder_engine.core.agglomeration import agglomerate
from pathfinder_engine.core.graph import SegmentGraph
from tests.support import BIG

IDS = [BIG + number for number in range(8)]
pairs = st.tuples(st.sampled_from(IDS), st.sampled_from(IDS)).filter(lambda pair: pair[0] != pair[1])


@given(st.lists(st.one_of(pairs, st.integers(0, 30)), max_size=30))
def test_neurons_are_the_components_of_the_links_that_stand(changes):
    graph, standing = SegmentGraph(), []
    for change in changes:
        if isinstance(change, tuple):
            standing.append(change)
            graph.link([change])
        elif standing:
            graph.unlink([standing.pop(change % len(standing))])
        expected = DisjointSet(IDS)
        for link in standing:
            expected.merge(*link)
        assert [graph.members(member) for member in IDS] == [expected.subset(member) for member in IDS]
        assert [graph.neuron_of(member) for member in IDS] == [min(expected.subset(member)) for member in IDS]
        assert set(graph.joined_neurons()) == {frozenset(group) for group in expected.subsets() if len(group) > 1}


def joined(rows, threshold):
    a, b, probability, weight = map(np.array, zip(*rows, strict=True))
    table = {"a": a, "b": b, "probability": probability, "weight": weight}
    return {rows[row][:2] for row, _ in agglomerate(table, threshold)}


def test_improbable_pairs_outvote_one_mistaken_pair():
    neurons = [(1, 2, 0.99, 1), (3, 4, 0.99, 1), (2, 3, 0.8, 1)]
    assert joined(neurons, 0.5) == {(1, 2), (3, 4), (2, 3)}
    assert joined([*neurons, (1, 4, 0.0, 1), (1, 3, 0.1, 1)], 0.5) == {(1, 2), (3, 4)}
