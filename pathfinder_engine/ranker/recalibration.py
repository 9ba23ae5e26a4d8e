"""Corrects the ranker's probabilities from a project's own accepts and rejects.

It is a logistic regression on top of the ranker's log-odds, whose prior holds every weight near zero. So a few answers
change little, and many outweigh the ranker.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from pathfinder_engine.core.proposal import Proposal

_EVIDENCE = ("sense_ab", "sense_ba", "shape", "affinity", "dasv")
# The prior's deviation for each of `terms`, in order.
_DEVIATIONS = np.array([0.5, 0.15, 1.0, 0.5, 0.5, 0.15, *[0.4] * len(_EVIDENCE)])
NEWTON_STEPS = 25
SUREST = 0.9999

LEAST_ANSWERS = 30
UNSUITED_SHARE = 0.12  # Of the answers: so many more than expected must overrule the models,
UNSUITED_DEVIATIONS = 3.0  # and that must be no accident.


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(logit(np.clip(probabilities, 1 - SUREST, SUREST)))


def given_probabilities(merges: Sequence[Proposal]) -> np.ndarray:
    """An imported merge may have none, and then counts as an even chance."""
    return np.array([0.5 if it.probability is None else it.probability for it in merges])


def is_ranked(merges: Sequence[Proposal]) -> np.ndarray:
    """Whether each comes from the ranker, and not from a trace or an import."""
    return np.array([it.evidence.keys().isdisjoint(("trace_id", "imported")) for it in merges], bool)


def terms(merges: Sequence[Proposal]) -> np.ndarray:
    """(merge, term): a bias and a slope, both again for traced and imported ones, gap, size, and each answer."""
    odds = log_odds(given_probabilities(merges))
    is_other, has_gap = ~is_ranked(merges), np.array(["gap_nm" in it.evidence for it in merges], bool)
    size = np.log(np.array([min(it.lengths_nm) for it in merges]) / 500 + 0.1)
    answers = (2 * np.array([it.evidence.get(name, 0.5) for it in merges], float) - 1 for name in _EVIDENCE)
    return np.stack([np.ones(len(odds)), odds, is_other, is_other * odds, has_gap, size, *answers], axis=1)


def fitted_weights(answered: np.ndarray, prior: np.ndarray, accepted: np.ndarray) -> np.ndarray:
    """The most probable weights, from the `terms` and the `log_odds` of the answered merges."""
    weights, precision = np.zeros(len(_DEVIATIONS)), _DEVIATIONS**-2
    for _ in range(NEWTON_STEPS):
        probability = expit(prior + answered @ weights)
        curvature = (answered.T * (probability * (1 - probability))) @ answered + np.diag(precision)
        step = np.linalg.solve(curvature, answered.T @ (accepted - probability) - precision * weights)
        # A full step overshoots where the ranker is sure and wrong.
        longest = np.abs(answered @ step).max(initial=0)
        weights += step / max(longest / 2, 1)
        if longest < 1e-3:
            break
    return weights


@dataclass(frozen=True)
class Suitability:
    """How the models' own probabilities have fared against people's answers."""

    answers: int
    overruled: int  # Likely merges that were rejected, and unlikely ones that were accepted.
    expected: float
    is_poor: bool

    @classmethod
    def of(cls, probabilities: np.ndarray, accepted: np.ndarray) -> "Suitability":
        doubt = np.minimum(probabilities, 1 - probabilities)
        overruled, expected = int(np.count_nonzero((probabilities >= 0.5) != accepted)), float(doubt.sum())
        tolerated = max(UNSUITED_SHARE * len(doubt), UNSUITED_DEVIATIONS * np.sqrt(doubt @ (1 - doubt)))
        return cls(
            len(doubt), overruled, expected, bool(len(doubt) >= LEAST_ANSWERS and overruled > expected + tolerated)
        )
