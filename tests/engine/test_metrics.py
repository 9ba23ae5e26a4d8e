import numpy as np
import pytest

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.morphology import thin_out
from pathfinder_engine.metrics.reference import Comparison, Reference
from pathfinder_engine.metrics.review import calibration_error
from pathfinder_engine.metrics.scores import ReferenceSkeletons, skeleton_scores, voxel_scores
from pathfinder_engine.metrics.skeletons import respace_skeletons
from pathfinder_engine.metrics.traces import Task, TraceScorer


def straight(*labellings):
    """One straight skeleton of unit edges for each string, whose digits are its nodes' segments."""
    neurons = np.repeat(np.arange(len(labellings)) + 1, [len(text) for text in labellings])
    starts = np.flatnonzero(neurons[1:] == neurons[:-1])
    nodes_nm = np.outer(np.arange(len(neurons)), (0, 0, 1))
    segments = np.array(list("".join(labellings)), np.uint64)
    return ReferenceSkeletons(nodes_nm, neurons, np.stack([starts, starts + 1], axis=1)), segments


@pytest.mark.parametrize(
    ("first", "second", "erl", "nerl"),
    [
        ("1111111", "22222", 5.2, 1),
        ("1111333", "22222", 2.9, 0.55769),
        ("1111111", "11111", 0, 0),
        ("1111111", "22221", 0.9, 0.17308),
        ("1110111", "22222", 3.2, 0.61538),
        ("0111111", "22220", 3.4, 0.65385),
    ],
)
def test_run_length_with_a_tolerance_of_one_node(first, second, erl, nerl):
    scores = skeleton_scores(*straight(first, second), merge_nodes=1)
    assert (scores["erl_nm"], scores["nerl"]) == pytest.approx((erl, nerl), abs=1e-5)


def test_run_length_of_a_branch():
    nodes_nm = np.array([(0, 0, 0), (0, 3, 4), (0, 3, 10), (0, 10, 4)])
    reference = ReferenceSkeletons(nodes_nm, np.ones(4, int), np.array([(0, 1), (1, 2), (1, 3)]))
    assert skeleton_scores(reference, np.array([1, 1, 1, 2]), 1)["erl_nm"] == pytest.approx(121 / 18)


@pytest.mark.parametrize(("stray", "splits", "merges"), [(4, 0, 0), (5, 1, 0), (9, 1, 0), (10, 1, 1)])
def test_small_overlaps_are_neither_splits_nor_merges(stray, splits, merges):
    scores = skeleton_scores(*straight("1" * 20, "2" * 20 + "1" * stray), merge_nodes=10)
    assert (scores["splits"], scores["merges"]) == (splits, merges)


def test_halving_or_doubling_costs_one_bit():
    halves, whole, voxels = np.array([1, 2, 0]), np.array([1, 1, 1]), np.array([4, 4, 2])
    assert voxel_scores(halves, whole, voxels) == {"vi": 1, "vi_split": 1, "vi_merge": 0, "omitted_voxels": 0.2}
    assert voxel_scores(whole[:2], halves[:2], voxels[:2])["vi_merge"] == 1


def test_thinning_keeps_the_ends_and_the_length():
    reference, _ = straight("1" * 96)
    nodes, edges = thin_out(reference.nodes_nm * 10.0, reference.edges, 100)
    assert nodes.tolist() == [*range(0, 100, 10), 95] and len(edges) == 10


@pytest.mark.parametrize("edge_nm", [95, 100, 110])
def test_the_papers_protocol_has_300_nm_nodes_and_eroded_tips(edge_nm):
    reference, segments = straight("1" * 21 + "2" * 12, "2" * 63)
    reference = ReferenceSkeletons(reference.nodes_nm * edge_nm, reference.neurons, reference.edges)
    respaced, indices = respace_skeletons(reference, 300, 100)
    assert indices.tolist() == [*range(1, 32, 3), *range(34, 95, 3)] and len(respaced.edges) == len(indices) - 2
    # Segment 2 holds 1.2 µm of the first neuron: a merge at 10 nodes of 100 nm, but not at 10 nodes of 300 nm.
    assert skeleton_scores(reference, segments, 10)["merges"] == 1
    assert skeleton_scores(respaced, segments[indices], 10)["merges"] == 0


def test_tip_erosion_stops_at_branch_points():
    nodes_nm = np.array([(0, 0, x) for x in range(0, 900, 100)] + [(0, 100, 400)], float)
    edges = np.array([(node, node + 1) for node in range(8)] + [(4, 9)])
    reference = ReferenceSkeletons(nodes_nm, np.ones(10, np.uint64), edges)
    assert respace_skeletons(reference, None, 200)[1].tolist() == [2, 3, 4, 5, 6]
    with pytest.raises(InputError, match="tip-erosion-nm 900"):
        respace_skeletons(reference, None, 900)


def test_edge_accuracy_counts_split_omitted_and_merged_edges():
    assert skeleton_scores(*straight("1110333", "44455", "55"), merge_nodes=2)["edge_accuracy"] == 6 / 11


def test_a_segment_that_stays_at_the_border_is_not_a_split():
    reference, segments = straight("1" * 6 + "2" * 10 + "3" * 10)
    splits = [skeleton_scores(reference, segments, 10, np.arange(26) >= border)["splits"] for border in (0, 5, 6)]
    assert splits == [2, 2, 1]


def test_traces_are_scored_by_reference_nodes_without_the_seed():
    """Neuron 1 is supervoxels 10, 11 and 12, with 5, 3 and 1 nodes. Neuron 2 is 20 and 21, with 6 and 1."""
    nodes = np.repeat([10, 11, 12, 20, 21], [5, 3, 1, 6, 1])
    overlaps = np.array([(10, 1, 9), (11, 1, 3), (11, 2, 4), (11, 1, 2), (12, 1, 1), (20, 2, 5), (21, 2, 5), (0, 1, 9)])

    def scorer(is_seedable):
        table = dict(zip(("supervoxel", "neuron", "voxels"), overlaps.T, strict=True))
        return TraceScorer(Comparison(Reference(None, None, 10, None, False, is_seedable), nodes, table))

    anywhere = scorer(nodes > 0)
    first, second = anywhere.tasks(3)
    assert (first, second) == (Task(10, {11, 12}), Task(20, {21})) and anywhere.tasks(2) == [second]
    assert anywhere.score(first, [10, 11, 20]) == pytest.approx({"recall": 3 / 4, "precision": 1 / 3, "f1": 6 / 13})
    assert anywhere.score(first, []) == {"recall": 0, "precision": 1, "f1": 0}
    assert scorer(nodes == 12).tasks(3) == [Task(12, {10, 11})]


def test_calibration_errors_cancel_within_a_bin_but_not_between_bins():
    probabilities = np.array([0.25] * 4 + [1.0] * 2 + [0.55] * 2)
    assert calibration_error(probabilities, np.array([1, 0, 0, 0, 1, 0, 1, 1])) == pytest.approx((0 + 1 + 0.9) / 8)
