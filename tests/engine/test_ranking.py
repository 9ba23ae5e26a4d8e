"""The queue's arithmetic: lengths, shortcuts, the forecast order and recalibration."""

import numpy as np
import pytest
from scipy.special import expit

from pathfinder_engine.core.agglomeration import agglomerate
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.morphology import Morphology, summarise
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.skeletons import Skeleton
from pathfinder_engine.ranker.forecast import forecast
from pathfinder_engine.ranker.lengths import neurite_lengths_nm
from pathfinder_engine.ranker.loose_ends import loose_end_pairs
from pathfinder_engine.ranker.recalibration import Suitability, fitted_weights, log_odds, terms
from pathfinder_engine.ranker.shortcuts import shortcuts
from tests.support import BIG, dataset_of


def test_a_piece_inside_its_neuron_adds_less_than_one_that_stands_free_and_a_crumb_nothing(tmp_path):
    labels = np.full((10, 20, 40), BIG + 4, np.uint64)
    labels[:, :10, :10], labels[:, :10, 20:30], labels[0, 0, 39] = BIG + 1, BIG + 2, BIG + 3
    pairs = {"a": np.array([1, 2, 3], np.uint64) + BIG, "b": np.full(3, BIG + 4, np.uint64)}
    pairs |= {"faces": np.array([600, 600, 6]), "probability": np.array([0, 0.99, 0])}
    free, enclosed, crumb, _ = neurite_lengths_nm(pairs, 450, dataset_of(tmp_path, labels), 1e5)
    assert free > 10 * enclosed > crumb == 0


def test_a_shortcut_steps_over_a_small_supervoxel_unless_the_pair_is_a_candidate():
    volume = {1: 9e7, 2: 1e6, 3: 8e7, 4: 7e7, 5: 6e7}
    rows = [(1, 2, 0.9), (2, 3, 0.8), (2, 4, 0.95), (2, 5, 0.3), (1, 4, 0.1)]
    a, b, probability = map(np.array, zip(*rows, strict=True))
    candidates = {
        "a": a,
        "b": b,
        "probability": probability,
        "point_a_nm": np.outer(a, (1, 0, 0)),
        "point_b_nm": np.outer(b, (1, 0, 0)),
    }
    found = shortcuts(candidates | {"volume_nm3": np.array([[volume[it] for it in row[:2]] for row in rows])})
    assert [found[name].tolist() for name in ("a", "b", "via")] == [[1, 3], [3, 4], [2, 2]]
    assert found["probability"] == pytest.approx([0.72, 0.76]) and found["point_b_nm"][:, 0].tolist() == [3, 4]


def test_the_forecast_follows_growth_and_lists_everything_once():
    length = {1: 9000, 2: 1000, 3: 9000, 4: 3000, 5: 3000, 6: 1500}
    pairs = np.array([(1, 2), (2, 3), (4, 5), (1, 6), (3, 6)])
    lengths_nm = np.vectorize(length.get)(pairs).astype(float)
    # Once the small 2 has joined 1, joining 3 comes first. Then the two merges with 6 are one question.
    assert list(forecast(pairs, lengths_nm, np.array([0.99, 0.9, 0.55, 0.6, 0.59]))) == [0, 1, 3, 4, 2]
    rng = np.random.default_rng(0)
    pairs = np.unique(np.sort([rng.choice(60, 2, replace=False) for _ in range(300)]), axis=0)
    order = forecast(pairs, rng.uniform(10, 5000, 60)[pairs], rng.random(len(pairs)))
    assert sorted(order) == list(range(len(pairs)))


@pytest.mark.parametrize("sureness", [3, 30])
def test_recalibration_learns_that_gaps_are_overrated_and_leaves_the_rest(sureness):
    rng = np.random.default_rng(0)
    odds, has_gap = rng.normal(1, sureness, 2000), rng.random(2000) < 0.4
    merges = [
        Proposal(Kind.MERGE, (1, 2), (), probability, "test", {"gap_nm": 200} if gap else {})
        for probability, gap in zip(expit(odds), has_gap, strict=True)
    ]
    prior, rows = log_odds(expit(odds)), terms(merges)
    truth = expit(prior - 3 * has_gap)
    accepted = rng.random(2000) < truth

    def error(answers):
        return np.abs(
            expit(prior + rows @ fitted_weights(rows[:answers], prior[:answers], accepted[:answers])) - truth
        ).mean()

    assert error(0) == pytest.approx(np.abs(expit(prior) - truth).mean()) and error(2000) < 0.6 * error(0)
    contrary = fitted_weights(rows, prior, prior < 0)
    assert np.mean((prior + rows @ contrary > 0) == (prior < 0)) > 0.9


def test_models_are_called_poor_only_when_they_are_overruled_more_than_they_allow_for():
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.4, 1, (200, 100))
    assert not any(Suitability.of(it, rng.random(100) < it).is_poor for it in probabilities[:50])
    assert all(Suitability.of(it, rng.random(100) < it / 3).is_poor for it in probabilities)
    assert not Suitability.of(np.full(10, 0.99), np.zeros(10, bool)).is_poor


def test_ends_that_point_at_each_other_are_proposed_unless_their_neurons_have_a_candidate():
    def tube(y_nm, *x_nm):
        return Skeleton(np.linspace((0, y_nm, x_nm[0]), (0, y_nm, x_nm[1]), 9), np.c_[np.arange(8), np.arange(1, 9)])

    tubes = {1: tube(0, 0, 2000), 2: tube(0, 2500, 4500), 3: tube(400, 0, 2000), 4: tube(0, 4520, 6000)}
    morphology, neurons = Morphology(summarise(tubes)), SegmentGraph([(2, 4)])

    def proposed(*known):
        found = loose_end_pairs(
            morphology, neurons, dict(zip("ab", np.array(known, np.uint64).reshape(-1, 2).T, strict=True)), 0
        )
        return {
            (a, b): it for a, b, it in zip(*(found[name].tolist() for name in ("a", "b", "probability")), strict=True)
        }

    alone = proposed()
    assert alone[1, 2] > alone[2, 3] > 0.02 > alone[1, 3] and (1, 2) not in proposed((1, 4))


def test_two_large_groups_need_more_than_one_doubtful_pair():
    pairs = {"a": np.array([1, 2]), "b": np.array([2, 3]), "probability": np.array([0.7, 0.7]), "weight": np.ones(2)}
    assert [row for row, _ in agglomerate(pairs, 0.5, {1: 1, 2: 1, 3: 0.001})] == [1]
