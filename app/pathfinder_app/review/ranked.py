"""Stored proposals of one kind, in queue order, and which of them are open."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pathfinder_app.review.filters import Filter
from pathfinder_app.review.neurons import Neurons
from pathfinder_app.storage.edits import Edit
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.proposal import Proposal


class Ranked:
    def __init__(self, proposals: list[Proposal], neurons: Neurons) -> None:
        self.proposals, self._neurons = proposals, neurons
        self.is_open = np.zeros(len(proposals), bool)
        self.rank_of = {proposal.key: rank for rank, proposal in enumerate(proposals)}
        self._points_nm = np.reshape([proposal.points_nm[0] for proposal in proposals], (-1, 3))
        self._given = np.array([proposal.probability or 0 for proposal in proposals])
        self._ranks_at: dict[int, list[int]] = defaultdict(list)  # By root.
        for rank, proposal in enumerate(proposals):
            for supervoxel in proposal.supervoxels:
                self._ranks_at[neurons.cuts.root(supervoxel)].append(rank)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self._given

    @property
    def is_offered(self) -> np.ndarray:
        return self.is_open

    def item(self, rank: int) -> Proposal:
        return self.proposals[rank]

    def in_order(self, ranks: np.ndarray) -> Iterator[int]:
        return iter(ranks)

    def note(self, rank: int, is_open: bool, answer: Edit | None) -> None:
        self.is_open[rank] = is_open

    def counts(self) -> tuple[int, int]:
        """How many wait in the queue, and how many do or did."""
        waiting = int(np.count_nonzero(self.is_offered))
        return waiting, waiting + int(np.count_nonzero(~self.is_open))

    def ranks_at(self, supervoxels: frozenset[int]) -> list[int]:
        """Of the proposals on these supervoxels, or on other pieces of the same roots."""
        roots = self._ranks_at.keys() & self._neurons.roots(supervoxels)
        return sorted({rank for root in roots for rank in self._ranks_at[root]})

    def at(self, supervoxels: frozenset[int]) -> Iterator[Proposal]:
        """The open ones among those, as they were proposed: what is derived from them must not drift."""
        return (self.proposals[rank] for rank in self.ranks_at(supervoxels) if self.is_open[rank])

    def matching(self, wanted: Filter) -> Iterator[Proposal]:
        if not self.proposals or self.proposals[0].kind not in wanted.kinds:
            return iter(())
        if wanted.neuron:
            own = self._open(self.in_order(np.array(self.ranks_at(wanted.members(self._neurons)), int)))
            return (it for it in own if wanted.matches(it, self._neurons))
        is_wanted = self.is_offered & wanted.passes(self.probabilities, *[self._points_nm] * 2)
        return self._open(self.in_order(np.flatnonzero(is_wanted)))

    def near(self, point_nm: Float3, limit: int) -> list[Proposal]:
        _, ranks = self._tree.query(point_nm, k=np.arange(1, 4 * limit + 1))
        ranks = ranks[ranks < len(self.proposals)]
        return list(self._open(ranks[self.is_offered[ranks]][:limit]))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._points_nm)

    def _open(self, ranks: Iterable[int]) -> Iterator[Proposal]:
        return (self.item(rank) for rank in ranks if self.is_open[rank])
