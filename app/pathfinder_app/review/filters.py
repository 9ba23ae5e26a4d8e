"""Which items a person wants to see, or has been assigned."""

from dataclasses import dataclass

import numpy as np

from pathfinder_app.review.neurons import Neurons
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.proposal import Kind, Proposal

ALL_KINDS = frozenset(Kind)


@dataclass(frozen=True)
class Filter:
    kinds: frozenset[Kind] = ALL_KINDS
    probabilities: tuple[float, float] = (0, 1)  # An item without one counts as 0.
    corners_nm: tuple[Float3, Float3] | None = None
    neuron: int | None = None  # Any of its supervoxels.

    def passes(self, probabilities: np.ndarray, low_nm: np.ndarray, high_nm: np.ndarray) -> np.ndarray:
        """For many at once: whether each has such a probability, and a box that meets the region."""
        passes = (probabilities >= self.probabilities[0]) & (probabilities <= self.probabilities[1])
        if self.corners_nm:
            passes &= ((high_nm >= self.corners_nm[0]) & (low_nm < self.corners_nm[1])).all(axis=1)
        return np.asarray(passes)

    def members(self, neurons: Neurons) -> frozenset[int]:
        return neurons.members(neurons.cuts.today(self.neuron)) if self.neuron else frozenset()

    def matches(self, item: Proposal, neurons: Neurons) -> bool:
        least, most = self.probabilities
        if item.kind not in self.kinds or not least <= (item.probability or 0) <= most:
            return False
        if self.corners_nm and not all(
            low <= at < high for low, high, at in zip(*self.corners_nm, item.points_nm[0], strict=True)
        ):
            return False
        return not self.neuron or not self.members(neurons).isdisjoint(neurons.ends(item))


EVERYTHING = Filter()
