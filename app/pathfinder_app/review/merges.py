"""The queue of merges. Its probabilities learn from the answers, and its order follows the neurons' growth."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from pathfinder_app.names import Decision
from pathfinder_app.review.neurons import Neurons
from pathfinder_app.review.ranked import Ranked
from pathfinder_app.storage.edits import Edit
from pathfinder_engine.core.proposal import Proposal, expected_gain
from pathfinder_engine.ranker.recalibration import (
    Suitability,
    fitted_weights,
    given_probabilities,
    is_ranked,
    log_odds,
    terms,
)

LEARNT_FROM = 3000  # The latest answers.
JUDGED_ON = 200
SORTED_FIRST = 256


class Merges(Ranked):
    """Each supervoxel that a merge names is a node, which knows the length of its neuron."""

    def __init__(self, proposals: list[Proposal], neurons: Neurons) -> None:
        super().__init__(proposals, neurons)
        self._own_nm: dict[int, float] = {}  # By root.
        self._given, self._is_ranked = given_probabilities(proposals), is_ranked(proposals)
        # The pipeline's lengths overwrite those of imports and traces.
        for proposal in (proposals[rank] for rank in np.argsort(self._is_ranked, kind="stable")):
            self._own_nm.update(zip(map(neurons.cuts.root, proposal.supervoxels), proposal.lengths_nm, strict=True))
        self._node_of: dict[int, int] = {}
        self._nodes = np.zeros((len(proposals), 2), np.int64)
        self._neuron_nm = np.zeros(0)
        self._terms, self._prior = terms(proposals), log_odds(self._given)
        self._answered_at = np.zeros(len(proposals), np.int64)  # The edit, for an accept or a reject.
        self._accepted = np.zeros(len(proposals), bool)

    def note(self, rank: int, is_open: bool, answer: Edit | None) -> None:
        super().note(rank, is_open, answer)
        item, nodes = self.proposals[rank], self._node_of
        self._nodes[rank] = [nodes.setdefault(end, len(nodes)) for end in self._neurons.ends(item)]
        # A merge by hand is always an accept, and the models that made an earlier run's item are not these.
        counts = answer and answer.subject and answer.subject.source == item.source
        decision = answer.decision if answer and counts else None
        answered_at = answer.id if answer and decision in (Decision.ACCEPT, Decision.REJECT) else 0
        if answered_at != self._answered_at[rank]:
            self._answered_at[rank], self._accepted[rank] = answered_at, decision is Decision.ACCEPT
            self._forget("probabilities")

    def measure(self, neurons: Iterable[frozenset[int]]) -> None:
        """Take in the members of neurons that have changed, once their merges have been noted."""
        if len(self._node_of) > len(self._neuron_nm):
            added = list(self._node_of)[len(self._neuron_nm) :]
            self._neuron_nm = np.r_[self._neuron_nm, [self._own_nm[self._neurons.cuts.root(it)] for it in added]]
        for members in neurons:
            named = self._node_of.keys() & members
            # A piece counts as its root, whether or not a merge names it.
            roots = self._neurons.roots(frozenset(named | (self._neurons.cuts.made_by.keys() & members)))
            self._neuron_nm[[self._node_of[it] for it in named]] = sum(self._own_nm.get(it, 0) for it in roots)
        self._forget("lengths_nm", "_is_sizable")

    @cached_property
    def lengths_nm(self) -> np.ndarray:
        """(rank, 2): of the two neurons today."""
        return self._neuron_nm.take(self._nodes)

    @cached_property
    def probabilities(self) -> np.ndarray:
        if not len(ranks := self._latest_answers(LEARNT_FROM)):
            return self._given
        weights = fitted_weights(self._terms[ranks], self._prior[ranks], self._accepted[ranks])
        return np.asarray(expit(self._prior + self._terms @ weights))

    @property
    def is_offered(self) -> np.ndarray:
        """A merge with a crumb changes nothing that is worth a decision."""
        return np.asarray(self.is_open & self._is_sizable)

    @cached_property
    def _is_sizable(self) -> np.ndarray:
        return np.asarray((self.lengths_nm[:, 0] > 0) & (self.lengths_nm[:, 1] > 0))

    @cached_property
    def _gains(self) -> np.ndarray:
        return expected_gain(self.probabilities, self.lengths_nm)

    def _forget(self, *derived: str) -> None:
        for name in (*derived, "_gains"):
            vars(self).pop(name, None)

    def own_length_nm(self, supervoxel: int) -> float:
        return self._own_nm.get(self._neurons.cuts.root(supervoxel), 0)

    def is_crumb(self, supervoxel: int) -> bool:
        """Whether its whole neuron is one."""
        return supervoxel in self._node_of and not self._neuron_nm[self._node_of[supervoxel]]

    def suitability(self) -> Suitability:
        ranks = self._latest_answers(JUDGED_ON)
        ranks = ranks[self._is_ranked[ranks]]
        return Suitability.of(self._given[ranks], self._accepted[ranks])

    def item(self, rank: int) -> Proposal:
        item = self.proposals[rank]
        return item if item.probability is None else replace(item, probability=float(self.probabilities[rank]))

    def in_order(self, ranks: np.ndarray) -> Iterator[int]:
        """Most callers want only the first few, so those are sorted first."""
        gains = self._gains[ranks]
        cut = np.partition(gains, -SORTED_FIRST)[-SORTED_FIRST] if len(gains) > SORTED_FIRST else 0
        for part in (gains >= cut, gains < cut):
            yield from ranks[part][np.argsort(-gains[part], kind="stable")].tolist()

    def _latest_answers(self, most: int) -> np.ndarray:
        ranks = np.flatnonzero(self._answered_at)
        return ranks[np.argsort(self._answered_at[ranks])[-most:]]
